// The requests that an agent has sent, with their latency, and the findings that cite them.

import { useState } from "preact/hooks";
import type { Panel, PanelProps } from ".";
import { callOf, isObject } from "../episode/calls";
import { count, inline, words } from "../format";
import type { Entry, Fields, Observation } from "../types";
import { Badge, Card, Select, Status, Table } from "../widgets/basics";
import { BarChart } from "../widgets/chart";

interface Reply extends Observation {
  request_id?: number;
  endpoint_called?: string;
  http_status: number;
  latency_ms: number;
  response_body: unknown;
}

interface Finding {
  flaw_class: string;
  baseline_request: number;
  contrast_request: number;
  mitigation: string;
}

/** A bare action names no tool, and is its own arguments. */
const argumentsOf = (action: unknown): Fields => callOf(action)?.args ?? (isObject(action) ? action : {});

function requestsIn(entries: Entry[]) {
  return entries.flatMap(({ action, observation }) => {
    const [reply, { endpoint, payload_strategy, size }] = [observation as Reply, argumentsOf(action)];
    // A classic task repeats its last reply on steps that send nothing.
    const isFresh = reply.request_id ?? (endpoint && !callOf(action)?.args.flaw_class && !reply.error);
    if (!reply.endpoint_called || !isFresh) return [];
    const payload = [payload_strategy ?? "valid", size].join(" ");
    return { ...reply, endpoint: reply.endpoint_called, id: reply.request_id ?? reply.step_count, payload };
  });
}

function findingsIn(entries: Entry[]) {
  const findings = new Map<string, Finding>();
  for (const { action, observation } of entries) {
    const call = observation.error ? undefined : callOf(action);
    const endpoint = String(call?.args.endpoint);
    if (call?.name === "report_finding") findings.set(endpoint, call.args as unknown as Finding);
    if (call?.name === "withdraw_finding") findings.delete(endpoint);
  }
  return [...findings];
}

function Findings({ findings }: { findings: [string, Finding][] }) {
  return (
    <Card title="Findings reported">
      <Table label="Findings" head={["Endpoint", "Class", "Evidence", "Mitigation"]}>
        {findings.map(([endpoint, finding]) => (
          <tr>
            <th scope="row">
              <code>{endpoint}</code>
            </th>
            <td>
              <Badge tone="accent">{words(finding.flaw_class)}</Badge>
            </td>
            <td class="unbroken">
              {finding.contrast_request &&
                `#${finding.baseline_request} against #${finding.contrast_request}`}
            </td>
            <td class="unbroken">{words(finding.mitigation ?? "")}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function Requests({ entries }: PanelProps) {
  const [chosen, setChosen] = useState("");
  const [requests, findings] = [requestsIn(entries), findingsIn(entries)];
  const endpoints = [...new Set(requests.map(({ endpoint }) => endpoint))].sort();
  const only = endpoints.includes(chosen) ? chosen : "";
  const isChosen = ({ endpoint }: { endpoint: string }) => !only || endpoint === only;
  const left = entries.at(-1)?.observation.requests_left;
  const aside = (
    <div class="controls">
      {typeof left === "number" && <span class="hint">{left} left</span>}
      {endpoints.length > 1 && (
        <Select label="Route" options={[["", "all"], ...endpoints]} value={only} onChange={setChosen} />
      )}
    </div>
  );
  return (
    <>
      {findings.length > 0 && <Findings findings={findings} />}
      <Card title="Requests" aside={aside}>
        {requests.length === 0 ? (
          <p class="empty">Each request will appear here, with its latency.</p>
        ) : (
          <>
            <BarChart
              label="The latency of each request"
              x={requests.map(({ id }) => id)}
              y={requests.map(({ latency_ms }) => Math.max(latency_ms, 1))}
              marked={requests.map(isChosen)}
              step={1}
              xLabel="request"
              yLabel="latency, ms"
              logarithmic
            />
            <Table
              label="Requests"
              head={["#No.", "Endpoint", "Payload", "Status", "#Latency", "Reply"]}
              isTall
            >
              {requests
                .filter(isChosen)
                .reverse()
                .map((request) => (
                  <tr key={request.id}>
                    <td class="number">{request.id}</td>
                    <th scope="row">
                      <code>{request.endpoint}</code>
                    </th>
                    <td class="unbroken">{request.payload}</td>
                    <td>
                      <Status code={request.http_status} />
                    </td>
                    <td class="number">{count(request.latency_ms)} ms</td>
                    <td class="excerpt" title={inline(request.response_body)}>
                      <code>{inline(request.response_body)}</code>
                    </td>
                  </tr>
                ))}
            </Table>
          </>
        )}
      </Card>
    </>
  );
}

export const latencyPanel: Panel = {
  fits: (first) => "requests_left" in first || "latency_ms" in first,
  hints(entries) {
    const mentioned = entries.flatMap(
      ({ observation }) => observation.text.match(/\b[A-Z]{3,6} \/[\w/{}-]*/g) ?? [],
    );
    return { endpoint: [...new Set(mentioned)] };
  },
  View: Requests,
};
