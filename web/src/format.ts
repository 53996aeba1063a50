import type { Interval } from "./types";

type Figure = number | null | undefined;
export type Format = (value: Figure) => string;

const orDash =
  (format: (value: number) => string): Format =>
  (value) =>
    value == null ? "–" : format(value).replace("-", "−");

export const score = orDash((value) => value.toFixed(3));
export const percent = orDash((value) => `${(100 * value).toFixed(1)}%`);
export const count = orDash((value) => value.toLocaleString("en", { maximumFractionDigits: 1 }));

export const signed =
  (format: Format): Format =>
  (value) =>
    (value != null && value > 0 ? "+" : "") + format(value);

export const range = (interval: Interval | null, format: Format) => interval?.map(format).join(" to ") ?? "";

export const words = (name: string) => name.replaceAll("_", " ");

/** The object or list that a string spells in JSON. Anything else stays as it is. */
export function unquoted(value: unknown): unknown {
  try {
    return typeof value === "string" && /^\s*[[{]/.test(value) ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

export const inline = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

/** Any value as text, with JSON indented. */
export function pretty(value: unknown): string {
  const shown = unquoted(value);
  return typeof shown === "string" ? shown : (JSON.stringify(shown, null, 2) ?? "");
}
