import { useLayoutEffect, useState } from "preact/hooks";
import { recall, remember } from "./storage";

const system = matchMedia("(prefers-color-scheme: dark)");

/** Fired on `window`, for what is drawn on a canvas and cannot follow the style sheet. */
export const THEME_CHANGE = "themechange";

export function ThemeSwitch() {
  const [isDark, setDark] = useState(recall<boolean>("localStorage", "dark") ?? system.matches);
  useLayoutEffect(() => system.addEventListener("change", () => setDark(system.matches)), []);
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = isDark ? "dark" : "light";
    dispatchEvent(new Event(THEME_CHANGE));
  }, [isDark]);
  const toggle = () => {
    remember("localStorage", "dark", !isDark);
    setDark(!isDark);
  };
  return (
    <button class="quiet" aria-label="Dark theme" title="Dark theme" aria-pressed={isDark} onClick={toggle}>
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
