import { useState } from "preact/hooks";
import type { Act } from "../episode/game";
import type { Tool } from "../types";
import { Card, Segments } from "../widgets/basics";
import { Failure } from "../widgets/notice";
import { argumentsOf, type Drafts } from "./draft";
import { Inputs, type Hints } from "./fields";

/** Plays any environment: all that it knows comes from the tools' schemas. */
export function ToolForm({ tools, hints = {}, act }: { tools: Tool[]; hints?: Hints; act: Act }) {
  const [chosen, setChosen] = useState("");
  // Each tool keeps what was typed, since the next call often differs in one argument.
  const [drafts, setDrafts] = useState<Record<string, Drafts>>({});
  const [error, setError] = useState<Error>();
  const tool = tools.find(({ name }) => name === chosen) ?? tools[0];
  if (!tool) return null;
  const draft = drafts[tool.name] ?? {};
  const submit = (event: Event) => {
    event.preventDefault();
    try {
      act(tool.name, argumentsOf(tool.input_schema, draft));
      setError(undefined);
    } catch (error) {
      setError(error as Error);
    }
  };
  return (
    <Card title="Call a tool">
      <form class="body stack tool" onSubmit={submit}>
        <Segments
          label="Tool"
          options={tools.map(({ name }) => name)}
          value={tool.name}
          onChange={setChosen}
        />
        <p class="hint">{tool.description}</p>
        <Inputs
          key={tool.name}
          schema={tool.input_schema}
          hints={hints}
          value={draft}
          onChange={(changed) => setDrafts({ ...drafts, [tool.name]: changed })}
        />
        {error && <Failure error={error} />}
        <button class="primary">Call {tool.name}</button>
      </form>
    </Card>
  );
}
