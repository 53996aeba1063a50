import { useEffect, useState } from "preact/hooks";
import { getOperatorToken } from "./token";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

/** Seeds have 64 bits, which a double would round. */
function keepSeeds(key: string, value: unknown, context?: { source?: string }) {
  return key === "seed" && typeof value === "number" ? (context?.source ?? String(value)) : value;
}

/** A GET, or a POST if there is a body. Paths are relative, so the page works under a proxy's prefix. */
export async function request<T>(path: string, body?: object): Promise<T> {
  const headers = new Headers(body && { "content-type": "application/json" });
  const operatorToken = getOperatorToken();
  if (operatorToken) headers.set("authorization", `Bearer ${operatorToken}`);
  const sent = fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const response = await sent.catch(() => Promise.reject(new ApiError("The server cannot be reached.")));
  if (response.ok) return JSON.parse(await response.text(), keepSeeds);
  const refusal = await response.json().catch(() => ({}));
  throw new ApiError(refusal.detail ?? `The server answered ${response.status}.`, response.status);
}

export interface Loading<T> {
  value?: T;
  error?: Error;
  retry: () => void;
}

/** Requests `path`, and again whenever it or `body` changes. The last value stays until the next arrives. */
export function useRequest<T>(path: string | undefined, body?: object): Loading<T> {
  const [result, setResult] = useState<{ value?: T; error?: Error }>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    if (path === undefined) return setResult({});
    let isCurrent = true;
    request<T>(path, body).then(
      (value) => isCurrent && setResult({ value }),
      (error) => isCurrent && setResult({ error }),
    );
    return () => void (isCurrent = false);
  }, [path, JSON.stringify(body), attempt]);
  return { ...result, retry: () => setAttempt(attempt + 1) };
}
