import type { FunctionComponent } from "preact";
import type { Act } from "../episode/game";
import type { Hints } from "../form/fields";
import type { Entry, Explanation, Observation } from "../types";
import { gridPanel } from "./grid";
import { latencyPanel } from "./latency";
import { workspacePanel } from "./workspace";

export interface PanelProps {
  /** The episode so far. */
  entries: Entry[];
  /** Absent when the episode is only watched, or has ended. */
  act?: Act;
  explanation?: Explanation[];
}

/** A view of the typed fields that some observations have. An episode with none plays by the forms alone. */
export interface Panel {
  fits(first: Observation): boolean;
  hints(entries: Entry[]): Hints;
  View: FunctionComponent<PanelProps>;
}

const PANELS = [gridPanel, latencyPanel, workspacePanel];

export const panelFor = ([first]: Entry[]) => first && PANELS.find((panel) => panel.fits(first.observation));
