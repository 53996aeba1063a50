import { useRequest } from "../api";
import { ToolForm } from "../form/tool-form";
import { panelFor } from "../panels";
import { href, withQuery, type Query } from "../route";
import type { Explanation, Options } from "../types";
import { Failure, Loaded } from "../widgets/notice";
import { useGame } from "./game";
import { EpisodeView } from "./view";

export function Play({ options }: { options: Query }) {
  const { game, failure, isBusy, act, restart, finish } = useGame(options);
  const isDone = game?.entries.at(-1)?.done;
  const debrief = useRequest<{ options: Options; explanation: Explanation[] }>(
    isDone ? withQuery("explanation", { session_id: game.session_id }) : undefined,
  );
  if (!game) return <Loaded from={{ retry: restart, ...failure }}>{() => null}</Loaded>;

  // The seed of a fresh scenario is told only at the end.
  const known = debrief.value?.options ?? options;
  const controls = (
    <>
      {known.seed !== undefined && (
        <a class="button" href={href("watch", known)}>
          Watch the solver
        </a>
      )}
      <button onClick={restart}>{options.seed ? "Start again" : "New episode"}</button>
      {!isDone && <button onClick={finish}>End and score</button>}
    </>
  );
  return (
    <div aria-busy={isBusy}>
      {failure && (
        <div class="toast">
          <Failure {...failure} />
        </div>
      )}
      <EpisodeView
        key={game.session_id}
        back={["Tasks", href("", options)]}
        options={known}
        entries={game.entries}
        debrief={debrief}
        controls={controls}
        act={isDone ? undefined : act}
      >
        {!isDone && (
          <ToolForm tools={game.tools} hints={panelFor(game.entries)?.hints(game.entries)} act={act} />
        )}
      </EpisodeView>
    </div>
  );
}
