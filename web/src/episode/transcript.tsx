import { inline, pretty, score, signed } from "../format";
import type { Entry } from "../types";
import { Badge, Card } from "../widgets/basics";
import { callOf, remarkOf } from "./calls";

function Move({ entry: { action, observation, reward }, isLatest }: { entry: Entry; isLatest: boolean }) {
  const call = callOf(action);
  const remark = call && remarkOf(action);
  const given = Object.entries(call?.args ?? {});
  return (
    <details open={isLatest}>
      <summary>
        <span class="ordinal">{action === undefined ? "" : observation.step_count}</span>
        <code>{call?.name ?? (action === undefined ? "ended" : "action")}</code>
        <span class="gist">{given.map(([, value]) => inline(value).slice(0, 80)).join(" ")}</span>
        {observation.error && <Badge tone="bad">refused</Badge>}
        {!!reward && <Badge tone={reward > 0 ? "good" : "warn"}>{signed(score)(reward)}</Badge>}
      </summary>
      {remark && <blockquote class="remark">{remark}</blockquote>}
      {given.length > 0 && (
        <dl class="arguments">
          {given.map(([name, value]) => (
            <>
              <dt>{name}</dt>
              <dd>{inline(value)}</dd>
            </>
          ))}
        </dl>
      )}
      {!call && action !== undefined && <pre class="arguments">{pretty(action)}</pre>}
      <pre class={observation.error ? "reply bad" : "reply"}>{observation.text}</pre>
    </details>
  );
}

/** The latest step comes first, next to the form that makes the next one. */
export function Transcript({ entries }: { entries: Entry[] }) {
  const moves = entries.slice(1);
  return (
    <Card title="Steps" aside={moves.length > 1 && <span class="hint">latest first</span>}>
      {moves.length === 0 && <p class="empty">No tool has been called yet.</p>}
      <div class="transcript" role="log">
        {moves
          .map((entry, at) => <Move key={at} entry={entry} isLatest={at === moves.length - 1} />)
          .reverse()}
      </div>
    </Card>
  );
}
