import { useState } from "preact/hooks";
import { href } from "../route";
import type { RunListing } from "../types";
import { Badge, Select, Table } from "../widgets/basics";
import { formatEpisodeCount, SummaryCells } from "./completeness";
import { runName } from "./run";

function NoRuns() {
  return (
    <div class="card body stack">
      <p>This server has no runs open. Store one, then open it:</p>
      <pre class="reply">
        appsec-gym eval --task triage --agent solver --episodes 100 --out runs/solver{"\n"}
        appsec-gym view runs/solver
      </pre>
    </div>
  );
}

function Runs({ runs }: { runs: RunListing[] }) {
  const [a, setA] = useState("0");
  const [b, setB] = useState("1");
  const options = runs.map((run, id): [string, string] => [String(id), run.folder]);
  return (
    <div class="card">
      <Table label="Runs" head={["Run", "Mean score", "Solved", "#Episodes", "Agent", "Tasks"]}>
        {runs.map((run, id) => (
          <tr>
            <th scope="row">
              <a href={href(`runs/${id}`)} title={run.folder}>
                {runName(run)}
              </a>
            </th>
            <SummaryCells summary={run} />
            <td class="number">
              {!run.is_whole && <Badge tone="warn">incomplete</Badge>} {formatEpisodeCount(run)}
            </td>
            <td class="unbroken">{run.agent}</td>
            <td>{run.tasks.join(", ")}</td>
          </tr>
        ))}
      </Table>
      {runs.length > 1 && (
        <div class="actions launch">
          <Select label="Run A" options={options} value={a} onChange={setA} />
          <Select label="Run B" options={options} value={b} onChange={setB} />
          <a class="button primary" href={href(`runs/${a}/compare/${b}`)}>
            Compare
          </a>
        </div>
      )}
    </div>
  );
}

export function RunList({ runs }: { runs: RunListing[] }) {
  return (
    <div class="stack">
      <div>
        <h1>Runs</h1>
        <p class="hint">
          Stored evaluations. Ranges are 95% intervals. Where episodes have no score, the mean is unknown, and
          its range is what they could make it.
        </p>
      </div>
      {runs.length > 0 ? <Runs runs={runs} /> : <NoRuns />}
    </div>
  );
}
