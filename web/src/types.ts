// The server's response types, from `generated/`, with the adjustments that the page needs.
// A `seed` is declared as a number, but `request` parses it as text.

import type * as api from "./generated/api";

export type {
  Comparison,
  Explanation,
  MetricDifference as Difference,
  Observation,
  RunListing,
  Summary,
  TaskDescription as Task,
} from "./generated/api";

export type Fields = Record<string, unknown>;

/** The JSON Schema keywords that the forms read. */
export interface Schema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  oneOf?: Schema[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  minimum?: number;
  maximum?: number;
}

export type Tool = Omit<api.ToolSpec, "input_schema"> & { input_schema: Schema };

/** Reset options. A seed is kept as text, since it may not fit a double. */
export type Options = Record<string, string | number | null | undefined>;

export type Report = api.RunReportResponse & { stopped: { cause?: string } | null };
export type Entry = api.TrajectoryEntry;
export type Trajectory = api.Trajectory;
export type EpisodeRow = api.EpisodeRow;
export type Interval = NonNullable<api.Summary["score_interval"]>;
export type Groups<T> = Record<string, Record<string, T>>;
