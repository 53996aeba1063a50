// Shows which episodes of a run have no score, and the range in which that leaves its statistics.

import { count, percent, range, score, words } from "../format";
import type { Summary } from "../types";
import { Estimate } from "./run";

export const countUnscored = (summary: Summary) => summary.environment_errors + summary.endpoint_errors;

/** Returns, for example, "6 of 10" if 4 episodes have no score. */
export function formatEpisodeCount(summary: Summary): string {
  const unscoredCount = countUnscored(summary);
  const scoredText = count(summary.episodes);
  return unscoredCount > 0 ? `${scoredText} of ${count(summary.episodes + unscoredCount)}` : scoredText;
}

/** The table cells of the mean score and the success rate. With unscored episodes, they show bounds instead. */
export function SummaryCells({ summary }: { summary: Summary }) {
  const metrics = [
    [summary.mean_score, summary.score_interval, summary.partial?.score_bounds, score],
    [summary.success_rate, summary.success_interval, summary.partial?.success_bounds, percent],
  ] as const;
  const renderCell = ([value, interval, bounds, format]: (typeof metrics)[number]) => (
    <td>
      {countUnscored(summary) > 0 ? (
        <span class="hint">{bounds ? `unknown: ${range(bounds, format)}` : "unknown"}</span>
      ) : (
        <Estimate value={value} interval={interval} format={format} />
      )}
    </td>
  );
  return <>{metrics.map(renderCell)}</>;
}

interface NoticeProps {
  /** The start of the sentence, such as "This run". */
  subject: string;
  summary: Summary;
  stopped?: { reason: string; cause?: string } | null;
}

/** Explains why a run is incomplete. A run without unscored episodes is incomplete because it stopped early. */
export function IncompleteNotice({ subject, summary, stopped }: NoticeProps) {
  const unscoredCount = countUnscored(summary);
  const stopCause = stopped ? ` (${stopped.cause ?? words(stopped.reason)})` : "";
  const causes = [
    unscoredCount > 0 &&
      `${count(unscoredCount)} of ${count(summary.episodes + unscoredCount)} episodes have no score`,
    (stopped || unscoredCount === 0) && `it has episodes left to play${stopCause}`,
  ];
  return (
    <p class="notice warn" role="alert">
      <span>
        <strong>{subject} is incomplete:</strong> {causes.filter(Boolean).join(", and ")}.
      </span>
    </p>
  );
}
