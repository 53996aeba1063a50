// What an episode has shown of an app so far. The page knows nothing that the agent did not ask for.

import { callOf, gathered } from "../../episode/calls";
import type { Entry } from "../../types";

export interface User {
  user_id: string;
  role: string;
  tenant: number;
  active: boolean;
}

export interface Trace {
  trace_id: string;
  user_id: string | null;
  method: string;
  path: string;
  status: number;
  body: unknown;
}

export interface File {
  path: string;
  content: string;
  /** Absent if the file was patched before it was ever read. */
  original?: string;
}

interface Summary {
  editable_files: string[];
  read_only_files: string[];
  routes?: { method: string; path: string }[];
}

function filesIn(entries: Entry[]) {
  const files = new Map<string, File>();
  for (const { action, observation } of entries) {
    const file = observation.file as File | undefined;
    if (!file) continue;
    const isPatch = callOf(action)?.name === "patch_file";
    const original = files.has(file.path) || isPatch ? files.get(file.path)?.original : file.content;
    files.set(file.path, { ...file, original });
  }
  return files;
}

export function projectIn(entries: Entry[]) {
  const summaries = gathered<Summary>(entries, "workspace_summary");
  const hints = gathered<{ policy_rules?: string[]; users: User[] }>(entries, "visible_policy_hint");
  const { editable_files = [], read_only_files = [] } = summaries[0] ?? {};
  const files = filesIn(entries);
  return {
    files,
    paths: [...new Set([...editable_files, ...read_only_files, ...files.keys()])],
    readOnly: read_only_files,
    latestPath: gathered<File>(entries, "file").at(-1)?.path,
    routes: summaries.findLast(({ routes }) => routes)?.routes ?? [],
    rules: hints.findLast(({ policy_rules }) => policy_rules)?.policy_rules ?? [],
    users: hints[0]?.users ?? [],
    traces: gathered<Trace>(entries, "traces"),
    tools: gathered<string>(entries, "available_actions"),
  };
}

export type Project = ReturnType<typeof projectIn>;

export const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
