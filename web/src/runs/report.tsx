import { useRequest } from "../api";
import { count, percent, range, score, words } from "../format";
import { href, type Query } from "../route";
import type { Report } from "../types";
import { Card, Figure, Table } from "../widgets/basics";
import { BarChart } from "../widgets/chart";
import { Loaded } from "../widgets/notice";
import { countUnscored, formatEpisodeCount, IncompleteNotice, SummaryCells } from "./completeness";
import { Episodes } from "./episodes";
import { GroupRows, runName, type Run } from "./run";

function Totals({ report: { pass_at_k, valid_completion_rate, pairs_solved, tokens } }: { report: Report }) {
  const passes = Object.entries(pass_at_k).filter(([k]) => k !== "1");
  const rows = [
    ["valid completions", percent(valid_completion_rate)],
    ...passes.map(([k, rate]) => [`pass@${k}`, percent(rate)]),
    ...(pairs_solved === null ? [] : [["twin pairs solved", percent(pairs_solved)]]),
    ...Object.entries(tokens ?? {}).map(([name, used]) => [
      words(name),
      name === "cost" ? used?.toPrecision(3) : count(used),
    ]),
  ];
  return (
    <Card title="Overall">
      <Table label="Overall" head={["Figure", "#Value"]}>
        {rows.map(([name, value]) => (
          <tr>
            <th scope="row">{name}</th>
            <td class="number">{value}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function AgentConditions({ report }: { report: Report }) {
  const listRows = (prefix: string, counts: Record<string, number>, format = words) =>
    Object.entries(counts).map(([name, episodeCount]) => (
      <tr>
        <th scope="row">
          {prefix} {format(name)}
        </th>
        <td class="number">{count(episodeCount)}</td>
      </tr>
    ));
  const rows = [
    ...listRows("failure:", report.agent_failures),
    ...listRows("changed condition:", report.condition_changes),
    ...listRows("served by", report.served_models, String),
  ];
  return rows.length === 0 ? null : (
    <Card title="Agent" aside={<span class="hint">among scored episodes</span>}>
      <Table label="Agent" head={["Event", "#Episodes"]}>
        {rows}
      </Table>
    </Card>
  );
}

function Measures({ report }: { report: Report }) {
  const measures = Object.entries(report.measures);
  return measures.length === 0 ? null : (
    <Card title="For each episode">
      <Table label="Measures" head={["Measure", "#Mean", "#Median", "#Total"]} isTall>
        {measures.map(([name, { mean, median, total }]) => (
          <tr>
            <th scope="row">{words(name)}</th>
            <td class="number">{score(mean)}</td>
            <td class="number">{score(median)}</td>
            <td class="number">{count(total)}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function Figures({ report, path }: { report: Report; path: string }) {
  const step = 1 / report.histogram.length;
  const { partial, stopped } = report;
  const unscoredCount = countUnscored(report);
  return (
    <>
      {(stopped || unscoredCount > 0) && (
        <IncompleteNotice subject="This run" summary={report} stopped={stopped} />
      )}
      <dl class="figures">
        <Figure
          label="Mean score"
          value={score(report.mean_score)}
          note={
            partial ? `unknown: ${range(partial.score_bounds, score)}` : range(report.score_interval, score)
          }
        />
        <Figure
          label="Solved"
          value={percent(report.success_rate)}
          note={
            partial
              ? `unknown: ${range(partial.success_bounds, percent)}`
              : range(report.success_interval, percent)
          }
        />
        <Figure
          label="Scored episodes"
          value={formatEpisodeCount(report)}
          note={`${count(unscoredCount)} errors, never scored`}
        />
        <Figure
          label="Mean steps"
          value={count(report.mean_steps)}
          note={`${percent(report.valid_call_rate)} accepted`}
        />
      </dl>
      {Object.entries(report.errors)
        .slice(0, 5)
        .map(([cause, episodes]) => (
          <p class="notice bad">
            {count(episodes)} × {cause}
          </p>
        ))}
      <div class="workbench">
        <div class="stack">
          <Card title="Scores by group" aside={<span class="hint">with 95% intervals</span>}>
            <Table label="Scores by group" head={["Group", "Mean score", "Solved", "#Episodes"]} isTall>
              <GroupRows by={report.by} link={(group, value) => href(path, { group, value })}>
                {(group) => (
                  <>
                    <SummaryCells summary={group} />
                    <td class="number">{formatEpisodeCount(group)}</td>
                  </>
                )}
              </GroupRows>
            </Table>
          </Card>
          <Measures report={report} />
        </div>
        <div class="stack">
          <Card title="Spread of scores">
            <BarChart
              label={`Episodes in each tenth of the scale: ${report.histogram.join(", ")}`}
              x={report.histogram.map((_, bin) => (bin + 0.5) * step)}
              y={report.histogram}
              step={step}
              xLabel="score"
              yLabel="episodes"
            />
          </Card>
          <AgentConditions report={report} />
          <Totals report={report} />
        </div>
      </div>
    </>
  );
}

export function RunReport({ run, query }: { run: Run; query: Query }) {
  const path = `runs/${run.id}`;
  return (
    <div class="stack">
      <div>
        <h1>
          <a href={href("runs")}>Runs</a> / {runName(run)}
        </h1>
        <p class="hint">
          {run.agent}, stored in {run.folder}
        </p>
      </div>
      <Loaded from={useRequest<Report>(path)}>
        {(report) => (
          <>
            <Figures report={report} path={path} />
            <Episodes run={run.id} path={path} query={query} />
          </>
        )}
      </Loaded>
    </div>
  );
}
