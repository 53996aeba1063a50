// The operator's token. One from the page's address is stored, so that reloads and new tabs keep it. One that the
// user types may be long-lived, so it stays in memory.

import { useEffect, useState } from "preact/hooks";
import { recall, remember } from "./storage";

const STORAGE_KEY = "token";
const CHANGE_EVENT = "tokenchange";

let operatorToken = recall<string>("localStorage", STORAGE_KEY) ?? "";

export const getOperatorToken = () => operatorToken;

export function setOperatorToken(token: string) {
  // `fetch` throws on a header value with other characters.
  operatorToken = token.trim().replace(/[^\x20-\xff]/g, "?");
  dispatchEvent(new Event(CHANGE_EVENT));
}

/** Moves the `token` parameter from the fragment to storage, so that a copied address does not include it. */
export function takeTokenFromAddress() {
  const [path, queryText] = location.hash.split("?");
  const query = new URLSearchParams(queryText);
  const token = query.get("token");
  if (token === null) return;
  query.delete("token");
  history.replaceState(null, "", query.size > 0 ? `${path}?${query}` : path);
  setOperatorToken(token);
  remember("localStorage", STORAGE_KEY, operatorToken);
}

/** Returns a number that changes whenever the token is set. */
export function useTokenVersion(): number {
  const [version, setVersion] = useState(0);
  useEffect(() => addEventListener(CHANGE_EVENT, () => setVersion((previous) => previous + 1)), []);
  return version;
}
