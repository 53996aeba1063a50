// A run's episodes. The server filters, sorts and pages them, so a long run costs the page no more than a short one.

import { useRequest } from "../api";
import { count, score, signed, words } from "../format";
import { go, href, withQuery, type Query } from "../route";
import type { EpisodeRow } from "../types";
import { Badge, Card, Segments, Success, Table } from "../widgets/basics";
import { Loaded } from "../widgets/notice";

interface Page {
  total: number;
  page_size: number;
  episodes: EpisodeRow[];
}

interface Props {
  run: number;
  /** A second run, whose play of each scenario is shown beside the first's. */
  against?: number;
  /** This view's own address. */
  path: string;
  query: Query;
}

function Row({
  run,
  against,
  row: { number, options, outcome, error, other },
}: Omit<Props, "path" | "query"> & { row: EpisodeRow }) {
  const link = (run: number, number: number, text: string) => (
    <a href={href(`runs/${run}/episodes/${number}`)}>{text}</a>
  );
  const seed = `seed ${options.seed}`;
  const results = () => {
    if (!outcome) {
      return (
        <td colSpan={4}>
          <Badge tone="warn">Error</Badge> {error}
        </td>
      );
    }
    if (other && against !== undefined) {
      return (
        <>
          <td class="number">{link(run, number, score(outcome.score))}</td>
          <td class="number">{link(against, other.number, score(other.score))}</td>
          <td class="number">{signed(score)(other.score - outcome.score)}</td>
        </>
      );
    }
    return (
      <>
        <td class="number">{score(outcome.score)}</td>
        <td>
          <Success is={outcome.success} />
        </td>
        <td class="number">{outcome.steps}</td>
        <td class="hint unbroken">{words(outcome.end_reason)}</td>
      </>
    );
  };
  return (
    <tr>
      <th scope="row">{outcome && !other ? link(run, number, seed) : seed}</th>
      {results()}
      <td class="unbroken">
        {options.task_id} <span class="hint">{outcome?.labels.family}</span>
      </td>
      <td class="number">{options.difficulty}</td>
    </tr>
  );
}

export function Episodes({ run, against, path, query }: Props) {
  const isPaired = against !== undefined;
  const { group, value, show = "all", order = isPaired ? "lowest" : "stored" } = query;
  const page = Number(query.page ?? 0);
  const listing = useRequest<Page>(
    withQuery(`runs/${run}/episodes`, { group, value, show, order, page, against }),
  );
  const change = (changes: Query) => go(path, { ...query, page: "", ...changes });
  const orders: [string, string][] = [
    ["stored", "In order"],
    ["lowest", isPaired ? "B worst" : "Lowest"],
    ["highest", isPaired ? "B best" : "Highest"],
  ];
  const filters = (
    <div class="controls" id="episodes">
      {group && (
        <button title="Show every group" onClick={() => change({ group: "", value: "" })}>
          {group}: {value} ×
        </button>
      )}
      {!isPaired && (
        <Segments
          label="Show"
          options={[
            ["all", "All"],
            ["solved", "Solved"],
            ["unsolved", "Not solved"],
            ["errors", "Errors"],
          ]}
          value={show}
          onChange={(show) => change({ show })}
        />
      )}
      <Segments label="Order" options={orders} value={order} onChange={(order) => change({ order })} />
    </div>
  );
  const table = ({ total, page_size, episodes }: Page) => {
    if (total === 0) return <p class="empty">No episode matches.</p>;
    const turn = (text: string, to: number) => {
      const exists = to >= 0 && to * page_size < total;
      return (
        <button aria-disabled={!exists} onClick={() => exists && change({ page: String(to) })}>
          {text}
        </button>
      );
    };
    const results = isPaired ? ["#A", "#B", "#B minus A"] : ["#Score", "Result", "#Steps", "Ending"];
    return (
      <>
        <Table label="Episodes" head={["Scenario", ...results, "Task", "#Difficulty"]}>
          {episodes.map((row) => (
            <Row key={row.number} run={run} against={against} row={row} />
          ))}
        </Table>
        <div class="actions">
          {turn("Previous", page - 1)}
          {turn("Next", page + 1)}
          <span class="hint" role="status">
            {count(page * page_size + 1)} to {count(page * page_size + episodes.length)} of {count(total)}
          </span>
        </div>
      </>
    );
  };
  return (
    <Card title="Episodes" aside={filters}>
      <Loaded from={listing}>{table}</Loaded>
    </Card>
  );
}
