// The episode that this tab is playing. It outlives a reload, since the server keeps the session.

import { useEffect, useRef, useState } from "preact/hooks";
import { request } from "../api";
import { withQuery, type Query } from "../route";
import { recall, remember } from "../storage";
import type { Entry, Fields, Tool } from "../types";

export interface Game {
  options: Query;
  session_id: string;
  tools: Tool[];
  entries: Entry[];
}

/** Calls a tool, and tells whether the environment accepted the call. */
export type Act = (tool: string, args: Fields) => Promise<boolean>;

export const savedGame = () => recall<Game | null>("sessionStorage", "game");

export function forgetGame() {
  const session_id = savedGame()?.session_id;
  // A session that has expired needs no closing.
  if (session_id) request("close", { session_id }).catch(() => {});
  remember("sessionStorage", "game", null);
}

async function reset(options: Query): Promise<Game> {
  const { session_id, ...first } = await request<Entry & { session_id: string }>("reset", options);
  const { tools } = await request<{ tools: Tool[] }>(withQuery("tools", { session_id }));
  forgetGame();
  return { options, session_id, tools, entries: [first] };
}

function resumed(options: Query) {
  const game = savedGame();
  return game && withQuery("", game.options) === withQuery("", options) ? game : undefined;
}

export function useGame(options: Query) {
  const [game, setGame] = useState(() => resumed(options));
  const [failure, setFailure] = useState<{ error: Error; retry: () => void }>();
  const [isBusy, setBusy] = useState(false);
  // State changes only at the next render, which is too late to stop a double click.
  const inFlight = useRef(false);

  async function update(change: () => Promise<Game>) {
    if (inFlight.current) return undefined;
    setBusy((inFlight.current = true));
    setFailure(undefined);
    try {
      const changed = await change();
      remember("sessionStorage", "game", changed);
      setGame(changed);
      return changed;
    } catch (error) {
      setFailure({ error: error as Error, retry: () => update(change) });
    } finally {
      setBusy((inFlight.current = false));
    }
  }

  const move = (route: string, action?: object) =>
    update(async () => {
      const { session_id, entries } = game!;
      const { observation, reward, done } = await request<Entry>(route, { session_id, action });
      return { ...game!, entries: [...entries, { action, observation, reward, done }] };
    });
  const act: Act = async (tool_name, args) => {
    const last = (await move("step", { tool_name, arguments: args }))?.entries.at(-1);
    return last !== undefined && !last.observation.error;
  };
  const restart = () => update(() => reset(options));

  useEffect(() => void (game || restart()), []);
  return { game, failure, isBusy, act, restart, finish: () => move("finish") };
}
