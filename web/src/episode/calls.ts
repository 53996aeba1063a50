import { unquoted } from "../format";
import type { Entry, Fields } from "../types";

export interface Call {
  name: string;
  args: Fields;
}

export const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** An action as a tool call. Agents may send anything, and then there is none. */
export function callOf(action: unknown): Call | undefined {
  if (!isObject(action)) return undefined;
  const { tool_name, arguments: args, action_type, ...flat } = action;
  if (typeof action_type === "string") return { name: action_type, args: flat };
  // Chat APIs deliver arguments as JSON text.
  const given = unquoted(args || {});
  return typeof tool_name === "string" && isObject(given) ? { name: tool_name, args: given } : undefined;
}

/** What a model wrote beside its call. */
export function remarkOf(action: unknown): string | undefined {
  const text = isObject(action) && isObject(action.metadata) ? action.metadata.text : undefined;
  return typeof text === "string" ? text : undefined;
}

/** The arguments of each call of one tool that the environment accepted. */
export function accepted<Arguments>(entries: Entry[], tool: string): Arguments[] {
  const calls = entries.filter((entry) => !entry.observation.error).map((entry) => callOf(entry.action));
  return calls.flatMap((call) => (call?.name === tool ? [call.args as Arguments] : []));
}

/** Every value that a typed field has had, with lists joined into one. */
export function gathered<T>(entries: Entry[], field: string): T[] {
  return entries.flatMap((entry) => (entry.observation[field] ?? []) as T | T[]) as T[];
}
