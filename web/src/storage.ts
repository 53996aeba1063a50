// Browsers may refuse storage, as in an embedded Space. The page then works without remembering.

type Area = "localStorage" | "sessionStorage";

export function recall<T>(area: Area, name: string): T | undefined {
  try {
    return JSON.parse(window[area].getItem(name) ?? "");
  } catch {
    return undefined;
  }
}

export function remember(area: Area, name: string, value: unknown) {
  try {
    // If the new value does not fit, an older one must not stay in its place.
    window[area].removeItem(name);
    window[area].setItem(name, JSON.stringify(value));
  } catch {}
}
