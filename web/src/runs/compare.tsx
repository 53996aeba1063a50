import { useRequest } from "../api";
import { count, percent, range, score, signed, type Format } from "../format";
import { href, type Query } from "../route";
import type { Comparison, Difference } from "../types";
import { Card, Figure, Table } from "../widgets/basics";
import { Loaded } from "../widgets/notice";
import { IncompleteNotice } from "./completeness";
import { Episodes } from "./episodes";
import { Estimate, GroupRows, runName, type Run } from "./run";

const Change = ({ of, format }: { of: Difference; format: Format }) => (
  <td>
    <Estimate value={of.difference} interval={of.interval} format={signed(format)} isDifference />
  </td>
);

export function Compare({ a, b, query }: { a: Run; b: Run; query: Query }) {
  const path = `runs/${a.id}/compare/${b.id}`;
  const show = (all: Comparison) => (
    <>
      {!a.is_whole && <IncompleteNotice subject="Run A" summary={a} />}
      {!b.is_whole && <IncompleteNotice subject="Run B" summary={b} />}
      <dl class="figures">
        <Figure
          label={`A: ${runName(a)}`}
          value={score(all.score.a)}
          note={`${percent(all.success.a)} solved`}
        />
        <Figure
          label={`B: ${runName(b)}`}
          value={score(all.score.b)}
          note={`${percent(all.success.b)} solved`}
        />
        <Figure
          label={a.is_whole && b.is_whole ? "B minus A" : "B minus A, incomplete"}
          value={signed(score)(all.score.difference)}
          note={range(all.score.interval, signed(score))}
        />
        <Figure
          label="Shared scenarios"
          value={count(all.scenarios)}
          note={`${count(all.only_in_a)} only in A, ${count(all.only_in_b)} only in B`}
        />
      </dl>
      <Card title="Differences by group" aside={<span class="hint">paired, with 95% intervals</span>}>
        <Table
          label="Differences by group"
          head={["Group", "Score, B minus A", "Solved, B minus A", "#A", "#B", "#Scenarios"]}
          isTall
        >
          <GroupRows by={all.by} link={(group, value) => href(path, { group, value })}>
            {(group) => (
              <>
                <Change of={group.score} format={score} />
                <Change of={group.success} format={percent} />
                <td class="number">{score(group.score.a)}</td>
                <td class="number">{score(group.score.b)}</td>
                <td class="number">{count(group.scenarios)}</td>
              </>
            )}
          </GroupRows>
        </Table>
      </Card>
      <Episodes run={a.id} against={b.id} path={path} query={query} />
    </>
  );
  return (
    <div class="stack">
      <div>
        <h1>
          <a href={href("runs")}>Runs</a> / {runName(a)} and {runName(b)}
        </h1>
        <p class="hint">
          {a.agent} against {b.agent}, on the scenarios that both scored
        </p>
      </div>
      <Loaded from={useRequest<Comparison>(path)}>{show}</Loaded>
    </div>
  );
}
