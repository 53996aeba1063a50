// Episodes that have already been played: by a built-in agent just now, or in a stored run.

import { useEffect, useState } from "preact/hooks";
import { useRequest, type Loading } from "../api";
import { href, type Query } from "../route";
import { runName, type Run } from "../runs/run";
import type { Explanation, Trajectory } from "../types";
import { Loaded } from "../widgets/notice";
import { forgetGame } from "./game";
import { EpisodeView } from "./view";

const STEP_MILLISECONDS = 1400;

interface Props {
  trajectory: Trajectory;
  debrief: Loading<{ explanation: Explanation[] }>;
  back: [string, string];
  from: number;
}

function Playback({ trajectory: { header, entries }, debrief, back, from }: Props) {
  const last = entries.length - 1;
  const [at, setAt] = useState(from);
  const [wantsToRun, setRunning] = useState(false);
  const isRunning = wantsToRun && at < last;
  useEffect(() => {
    const timer = isRunning ? setTimeout(() => setAt(at + 1), STEP_MILLISECONDS) : undefined;
    return () => clearTimeout(timer);
  }, [at, isRunning]);
  const seek = (to: number, run = false) => {
    setRunning(run);
    setAt(Math.max(0, Math.min(to, last)));
  };
  const controls = (
    <>
      <div class="transport" role="group" aria-label="Playback">
        <button class="primary" onClick={() => seek(at === last ? 0 : at + Number(!isRunning), !isRunning)}>
          {isRunning ? "Pause" : at === last ? "Replay" : "Run"}
        </button>
        <button aria-label="Previous step" aria-disabled={at === 0} onClick={() => seek(at - 1)}>
          ←
        </button>
        <input
          type="range"
          aria-label="Step"
          max={last}
          value={at}
          onInput={(event) => seek(event.currentTarget.valueAsNumber)}
        />
        <button aria-label="Next step" aria-disabled={at === last} onClick={() => seek(at + 1)}>
          →
        </button>
      </div>
      <a class="button" href={href("play", header.options)} onClick={forgetGame}>
        Play this seed
      </a>
    </>
  );
  const shown = entries.slice(0, at + 1);
  return <EpisodeView {...header} back={back} entries={shown} debrief={debrief} controls={controls} />;
}

export function Watch({ query }: { query: Query }) {
  const played = useRequest<{ trajectory: Trajectory; explanation: Explanation[] }>("playback", query);
  return (
    <Loaded from={played}>
      {({ trajectory }) => (
        <Playback trajectory={trajectory} debrief={played} back={["Tasks", href("", query)]} from={0} />
      )}
    </Loaded>
  );
}

export function StoredEpisode({ run, number }: { run: Run; number: number }) {
  const path = `runs/${run.id}/episodes/${number}`;
  const debrief = useRequest<{ explanation: Explanation[] }>(`${path}/explanation`);
  const back: [string, string] = [runName(run), href(`runs/${run.id}`)];
  return (
    <Loaded from={useRequest<Trajectory>(path)}>
      {(trajectory) => (
        <Playback
          trajectory={trajectory}
          debrief={debrief}
          back={back}
          from={trajectory.entries.length - 1}
        />
      )}
    </Loaded>
  );
}
