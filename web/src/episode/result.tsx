import { useEffect, useRef } from "preact/hooks";
import type { Loading } from "../api";
import { count, score, words } from "../format";
import type { Explanation, Observation } from "../types";
import { Success } from "../widgets/basics";
import { Loaded } from "../widgets/notice";

function Points({ points }: { points: Explanation[] }) {
  return (
    <ul class="points">
      {points.map(({ subject, expected, actual, rule, passed }) => (
        <li class={passed ? "met" : "missed"}>
          <strong>{subject}</strong>
          <dl>
            <dt>Expected</dt>
            <dd>{expected || "nothing"}</dd>
            <dt>Got</dt>
            <dd>{actual || "nothing"}</dd>
            <dt>Rule</dt>
            <dd class="hint">{rule}</dd>
          </dl>
        </li>
      ))}
    </ul>
  );
}

function Explained({ points }: { points: Explanation[] }) {
  const group = (passed: boolean) => {
    const some = points.filter((point) => point.passed === passed);
    return (
      some.length > 0 && (
        <details open={!passed}>
          <summary>
            {passed ? "Met" : "Missed"}: {count(some.length)} of {count(points.length)}
          </summary>
          <Points points={some} />
        </details>
      )
    );
  };
  return <>{[false, true].map(group)}</>;
}

interface Props {
  ending: Observation;
  debrief: Loading<{ explanation: Explanation[] }>;
  /** For a player, whose form has just gone from under the keyboard. */
  takesFocus: boolean;
}

export function Result({ ending, debrief, takesFocus }: Props) {
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (!takesFocus) return;
    card.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, []);
  return (
    <section class="card result" aria-label="Result" tabIndex={-1} ref={card}>
      <div class="body verdict">
        <div class="total">
          <strong>{score(ending.score)}</strong>
          <p class="badges">
            <Success is={ending.success === true} />
            <span class="hint">{words(ending.end_reason ?? "")}</span>
          </p>
        </div>
        <dl class="breakdown">
          {Object.entries(ending.score_breakdown ?? {}).map(([name, part]) => (
            <div>
              <dt>{words(name)}</dt>
              <dd>{score(part)}</dd>
              <dd class="meter" aria-hidden="true">
                <span style={{ width: `${100 * Math.max(0, Math.min(part, 1))}%` }} />
              </dd>
            </div>
          ))}
        </dl>
      </div>
      <Loaded from={debrief}>{({ explanation }) => <Explained points={explanation} />}</Loaded>
    </section>
  );
}
