import type { ComponentChildren } from "preact";
import { useErrorBoundary } from "preact/hooks";
import type { Loading } from "../api";
import { panelFor, type PanelProps } from "../panels";
import type { Entry, Explanation, Options } from "../types";
import { Badge } from "../widgets/basics";
import type { Act } from "./game";
import { Result } from "./result";
import { Transcript } from "./transcript";

interface Props {
  /** The text and address of the way back. */
  back: [string, string];
  options: Options;
  agent?: string;
  entries: Entry[];
  debrief: Loading<{ explanation: Explanation[] }>;
  controls: ComponentChildren;
  act?: Act;
  children?: ComponentChildren;
}

/** A stored episode may come from another version, whose fields a panel cannot read. Its steps still show. */
function Board(props: PanelProps) {
  const [error] = useErrorBoundary();
  const panel = panelFor(props.entries);
  if (error)
    return <p class="notice">This episode's fields cannot be drawn here. Its steps are all listed.</p>;
  return panel ? <panel.View {...props} /> : null;
}

export function EpisodeView({ back, options, agent, entries, debrief, controls, act, children }: Props) {
  const [first, last] = [entries[0], entries.at(-1)];
  if (!first || !last) return <p class="empty">This episode has no steps.</p>;
  const { task_id, step_count, max_steps } = last.observation;
  const shownOptions = ["difficulty", "split", "seed", "framework", "family"].filter(
    (name) => options[name] != null,
  );
  return (
    <div class="stack">
      <div class="titlebar">
        <div>
          <h1>
            <a href={back[1]}>{back[0]}</a> / {task_id}
          </h1>
          <p class="badges">
            <Badge tone="accent">
              step {step_count} of {max_steps}
            </Badge>
            {agent && <Badge>agent {agent}</Badge>}
            {shownOptions.map((name) => (
              <Badge>
                {name} {options[name]}
              </Badge>
            ))}
          </p>
        </div>
        <div class="controls">{controls}</div>
      </div>
      <div class="workbench episode">
        <div class="stack">
          {last.done && <Result ending={last.observation} debrief={debrief} takesFocus={!agent} />}
          <Board
            entries={entries}
            act={act}
            explanation={last.done ? debrief.value?.explanation : undefined}
          />
          <details class="card briefing" open>
            <summary>
              <h2>Briefing</h2>
              <span class="hint">as a model reads it</span>
            </summary>
            <pre class="body">{first.observation.text}</pre>
          </details>
        </div>
        <div class="stack">
          {children}
          <Transcript entries={entries} />
        </div>
      </div>
    </div>
  );
}
