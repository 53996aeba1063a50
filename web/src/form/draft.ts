// What a form holds while it is filled in, and how that becomes a tool's arguments.

import type { Fields, Schema } from "../types";

/** The text of one input, or the rows of a list of objects. */
export type Draft = string | Drafts[];
export type Drafts = Record<string, Draft | undefined>;

export type Kind = "choice" | "number" | "text" | "list" | "rows" | "json";

/** A schema's closed list of values, if it has one. */
export function choicesOf(schema: Schema): unknown[] | undefined {
  if (schema.type === "boolean") return [true, false];
  if (schema.const !== undefined) return [schema.const];
  const variants = (schema.oneOf ?? schema.anyOf)?.filter(({ type }) => type !== "null").map(choicesOf);
  return variants?.every(Boolean) ? variants.flat() : schema.enum;
}

export function kindOf(schema: Schema): Kind {
  if (choicesOf(schema)) return "choice";
  if (schema.type === "integer" || schema.type === "number") return "number";
  if (schema.type === "string") return "text";
  if (schema.type !== "array" || !schema.items) return "json";
  if (schema.items.properties) return "rows";
  return ["choice", "number", "text"].includes(kindOf(schema.items)) ? "list" : "json";
}

export const splitList = (text: string) => text.split(",").flatMap((item) => item.trim() || []);

function valueOf(name: string, schema: Schema, draft: Draft): unknown {
  const kind = kindOf(schema);
  if (typeof draft !== "string") return draft.map((row) => argumentsOf(schema.items!, row));
  if (kind === "rows") return [];
  if (kind === "list") return splitList(draft).map((item) => valueOf(name, schema.items!, item));
  if (kind === "choice") return choicesOf(schema)!.find((choice) => String(choice) === draft) ?? draft;
  if (kind === "text") return draft;
  try {
    return kind === "number" && !Number.isNaN(Number(draft)) ? Number(draft) : JSON.parse(draft);
  } catch {
    throw new Error(`${name} must be ${kind === "number" ? "a number" : "JSON"}.`);
  }
}

/** An optional argument that was left empty is not sent. */
export function argumentsOf(schema: Schema, drafts: Drafts): Fields {
  const given = Object.entries(schema.properties ?? {}).filter(
    ([name]) => drafts[name]?.length || schema.required?.includes(name),
  );
  return Object.fromEntries(given.map(([name, field]) => [name, valueOf(name, field, drafts[name] ?? "")]));
}
