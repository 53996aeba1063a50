// An app under repair: its policy, its files, the requests sent to it, and what has been changed.

import { useLayoutEffect, useState } from "preact/hooks";
import type { Panel, PanelProps } from "..";
import { callOf } from "../../episode/calls";
import type { Act } from "../../episode/game";
import { Card, Segments } from "../../widgets/basics";
import { Changes, Files } from "./files";
import { METHODS, projectIn, type Project } from "./project";
import { Requests } from "./requests";

function Policy({ rules, act }: { rules: string[]; act?: Act }) {
  if (rules.length === 0) {
    const read = act && <button onClick={() => act("inspect_policy_graph", {})}>Read the policy</button>;
    return <Card title="Policy" aside={read ?? <span class="hint">not read</span>} />;
  }
  return (
    <details class="card" open>
      <summary>
        <h2>Policy</h2>
      </summary>
      <ul class="policy" tabIndex={0} aria-label="Rules">
        {rules.map((rule) => {
          const [, id, text] = rule.match(/^(?:(R\d+)\W+?\s*)?(.*)$/s)!;
          return (
            <li>
              <code>{id}</code>
              <span>{text?.split("`").map((part, at) => (at % 2 ? <code>{part}</code> : part))}</span>
            </li>
          );
        })}
      </ul>
    </details>
  );
}

const changedIn = ({ files }: Project) =>
  [...files.values()].filter((file) => file.content !== file.original);

function Workspace({ entries, act }: PanelProps) {
  const project = projectIn(entries);
  const [view, setView] = useState("Files");
  // Turn to whatever the agent touched last. A player who saves a file stays in the editor.
  const last = entries.findLast(({ observation }) => observation.file ?? observation.traces);
  useLayoutEffect(() => {
    const isPatch = callOf(last?.action)?.name === "patch_file";
    setView(last?.observation.traces ? "Requests" : isPatch && !act ? "Diff" : "Files");
  }, [last, !act]);
  const views = (
    <Segments label="View" options={["Files", "Requests", "Diff"]} value={view} onChange={setView} />
  );
  return (
    <>
      <Card title="App" aside={views}>
        <div hidden={view !== "Files"}>
          <Files project={project} act={act} />
        </div>
        <div hidden={view !== "Requests"}>
          <Requests project={project} act={project.tools.includes("compare_identities") ? act : undefined} />
        </div>
        {view === "Diff" && <Changes files={changedIn(project)} />}
      </Card>
      <Policy rules={project.rules} act={act} />
    </>
  );
}

export const workspacePanel: Panel = {
  fits: (first) => "workspace_summary" in first,
  hints(entries) {
    const { paths, routes, users, traces } = projectIn(entries);
    const user_id = users.map((user) => user.user_id);
    return {
      method: METHODS,
      path: [...paths, ...new Set(routes.map(({ path }) => path))],
      route: routes.map(({ method, path }) => `${method} ${path}`),
      user_id,
      first_user_id: user_id,
      second_user_id: user_id,
      evidence_trace_ids: traces.map(({ trace_id }) => trace_id),
    };
  },
  View: Workspace,
};
