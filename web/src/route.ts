// Each view has an address after the `#`, so that it can be bookmarked and the back button works.

import { useEffect, useState } from "preact/hooks";
import type { Options } from "./types";

export type Query = Record<string, string>;

export function withQuery(path: string, query: Options = {}): string {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

export const href = (path: string, query?: Options) => withQuery(`#/${path}`, query);

export function go(path: string, query?: Options) {
  location.hash = href(path, query);
}

export function useRoute(): { path: string[]; query: Query } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  const [path = "", query] = hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}
