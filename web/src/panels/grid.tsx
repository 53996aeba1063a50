// Reports against assets, with what the agent has said about each pair.

import { useEffect, useState } from "preact/hooks";
import type { Panel, PanelProps } from ".";
import { accepted, gathered } from "../episode/calls";
import { words } from "../format";
import type { Entry } from "../types";
import { Badge, Card } from "../widgets/basics";

interface Report {
  cve_id: string;
  title: string;
  description: string;
  cvss_score: number | null;
  affected_products: string[];
}

interface Asset {
  asset_id: string;
  product: string;
  version: string;
  environment: string;
  internet_facing: boolean;
  business_criticality: string;
}

interface Decision {
  cve_id?: string;
  asset_id?: string;
  asset_ids?: string[];
  applicable?: boolean;
  decisions?: Decision[];
}

const listed = (entries: Entry[]) => ({
  reports: gathered<Report>(entries.slice(0, 1), "reports"),
  assets: gathered<Asset>(entries.slice(0, 1), "assets"),
});

const same = (given: string, id: string) => given.trim().toUpperCase() === id.toUpperCase();

/** The agent's last word on a pair, if it has said any. */
function verdictOn(decisions: Decision[], report: Report, asset: Asset) {
  for (const { cve_id, asset_id, asset_ids, applicable } of decisions.toReversed()) {
    const named = [asset_ids ?? [], asset_id || []].flat();
    if (cve_id && !same(cve_id, report.cve_id)) continue;
    if (named.length === 0) return false;
    if (named.some((id) => same(id, asset.asset_id))) return applicable ?? true;
  }
  return undefined;
}

function Handling({ entries, id }: { entries: Entry[]; id: string }) {
  type Plan = { remediation_plan: { priority: number; target_asset_ids: string[] }[] };
  type Deferral = { asset_ids?: string[]; defer_until?: string; withdraw?: boolean };
  const names = (ids?: string[]) => ids?.some((given) => same(given, id));
  const deferral = accepted<Deferral>(entries, "defer").findLast(({ asset_ids }) => names(asset_ids));
  if (deferral && !deferral.withdraw) return <Badge>until {deferral.defer_until}</Badge>;
  const plan = accepted<Plan>(entries, "recommend").at(-1)?.remediation_plan;
  const step = plan?.find(({ target_asset_ids }) => names(target_asset_ids));
  return step ? <Badge tone="accent">priority {step.priority}</Badge> : null;
}

function ReportHeading({ report }: { report: Report }) {
  const { cve_id, title, description, cvss_score, affected_products } = report;
  const tone = cvss_score === null || cvss_score < 7 ? undefined : cvss_score < 9 ? "warn" : "bad";
  return (
    <th scope="col" title={title}>
      <code>{cve_id}</code>
      <Badge tone={tone}>{cvss_score === null ? "no score" : `CVSS ${cvss_score.toFixed(1)}`}</Badge>
      {affected_products.map((range) => (
        <small>{range}</small>
      ))}
      <small>{description.replace(title, "").replace(/^\W+/, "")}</small>
    </th>
  );
}

function Grid({ entries, act, explanation }: PanelProps) {
  const { reports, assets } = listed(entries);
  const decisions = accepted<Decision>(entries, "check_applicability").flatMap((call) =>
    call.decisions?.length ? [...(call.cve_id ? [call] : []), ...call.decisions] : [call],
  );
  const [unsent, setUnsent] = useState<Record<string, boolean>>({});
  useEffect(() => setUnsent({}), [decisions.length, !act]);
  const pair = (report: Report, asset: Asset) => `${report.cve_id} affects ${asset.asset_id}`;
  const verdict = (report: Report, asset: Asset) =>
    unsent[pair(report, asset)] ?? verdictOn(decisions, report, asset);

  const record = () => {
    const decide = (report: Report, applicable: boolean) => ({
      cve_id: report.cve_id,
      asset_ids: assets
        .filter((asset) => !!verdict(report, asset) === applicable)
        .map((asset) => asset.asset_id),
      applicable,
    });
    const all = reports.flatMap((report) => [decide(report, true), decide(report, false)]);
    act?.("check_applicability", { decisions: all.filter(({ asset_ids }) => asset_ids.length > 0) });
  };

  const cell = (report: Report, asset: Asset) => {
    const [name, said] = [pair(report, asset), verdict(report, asset)];
    const point = explanation?.find(({ subject }) => subject === `${report.cve_id} affects`);
    const isWrong = point && point.expected.split(", ").includes(asset.asset_id) !== !!said;
    return (
      <td class={isWrong ? "pair wrong" : name in unsent ? "pair unsent" : "pair"}>
        <label>
          <input
            type="checkbox"
            aria-label={name}
            class={said === false ? "cleared" : undefined}
            checked={!!said}
            disabled={!act}
            onChange={() => setUnsent({ ...unsent, [name]: !said })}
          />
          {isWrong && <small>{said ? "wrong" : "missed"}</small>}
        </label>
      </td>
    );
  };

  return (
    <Card
      title="Reports by asset"
      aside={<span class="hint">a tick says that the report affects the asset</span>}
    >
      <div class="scroll tall" tabIndex={0}>
        <table class="grid">
          <thead>
            <tr>
              <th scope="col">Asset</th>
              {reports.map((report) => (
                <ReportHeading report={report} />
              ))}
            </tr>
          </thead>
          <tbody>
            {assets.map((asset) => (
              <tr>
                <th scope="row">
                  <code>{asset.asset_id}</code> {asset.product} <code>{asset.version}</code>{" "}
                  <Handling entries={entries} id={asset.asset_id} />
                  <small>
                    {asset.environment} · {asset.internet_facing ? "internet" : "internal"} ·{" "}
                    {words(asset.business_criticality).toLowerCase()}
                  </small>
                </th>
                {reports.map((report) => cell(report, asset))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {act && (
        <div class="actions">
          <button class="primary" onClick={record}>
            Record verdicts
          </button>
          <span class="hint">One step. Pairs without a tick are recorded as not affected.</span>
        </div>
      )}
    </Card>
  );
}

export const gridPanel: Panel = {
  fits: (first) => Array.isArray(first.reports) && Array.isArray(first.assets),
  hints(entries) {
    const { reports, assets } = listed(entries);
    const [cve_id, ids] = [reports.map((report) => report.cve_id), assets.map((asset) => asset.asset_id)];
    return { cve_id, asset_id: ids, asset_ids: ids, target_asset_ids: ids, query: [...ids, ...cve_id] };
  },
  View: Grid,
};
