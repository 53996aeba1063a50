import { useState } from "preact/hooks";
import { useRequest } from "./api";
import { forgetGame, savedGame } from "./episode/game";
import { go, href, type Query } from "./route";
import type { Schema, Task } from "./types";
import { Segments, Select } from "./widgets/basics";
import { Loaded } from "./widgets/notice";

const DIFFICULTIES = [
  "One question, for very small models.",
  "The whole job at a small size.",
  "More to read, and traps for shortcuts.",
  "The largest and least forgiving.",
];

/** Returns the reset options that belong to `task`'s environment: those whose values its listing repeats. */
function listEnvironmentOptions(task: Task, resetSchema: Schema) {
  const valueLists = Object.values(task).filter(
    (value) => Array.isArray(value) && value.length > 0,
  ) as string[][];
  return Object.entries(resetSchema.properties ?? {}).flatMap(([name, property]) => {
    const values = valueLists.find((list) => list.every((value) => property.enum?.includes(value)));
    return values ? [{ name, values }] : [];
  });
}

function Chooser({ tasks, resetSchema, query }: { tasks: Task[]; resetSchema: Schema; query: Query }) {
  const [chosen, setChosen] = useState<Query>({ difficulty: "1", split: "train", ...query });
  const set = (name: string) => (value: string) => setChosen({ ...chosen, [name]: value });
  const generated = tasks.filter((task) => task.kind === "generated");
  const task = tasks.find((task) => task.task_id === chosen.task_id) ?? generated[0];
  if (!task) return <p class="empty">This server has no tasks.</p>;

  const { difficulty = "1", split = "train", seed = "", agent = "solver" } = chosen;
  const isGenerated = task.kind === "generated";
  const environmentOptions = listEnvironmentOptions(task, resetSchema);
  const environmentValues = Object.fromEntries(environmentOptions.map(({ name }) => [name, chosen[name]]));
  const options = {
    task_id: task.task_id,
    ...(isGenerated && { difficulty, split, seed, ...environmentValues }),
  };
  const chooseTask = (task_id: string) => setChosen({ task_id, difficulty, split, seed });
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    if (event.submitter?.id === "watch") return go("watch", { ...options, agent });
    forgetGame();
    go("play", options);
  };
  const siblings = tasks.filter((other) => other.environment === task.environment);
  const any: [string, string] = ["", "drawn from the seed"];

  return (
    <form class="stack" onSubmit={submit}>
      <div class="environments" role="radiogroup" aria-label="Environment">
        {generated.map(({ task_id, environment, description }) => (
          <label class="card" key={task_id}>
            <input
              type="radio"
              name="environment"
              checked={environment === task.environment}
              onChange={() => chooseTask(task_id)}
            />
            <strong>{environment}</strong>
            <span>{description}</span>
          </label>
        ))}
      </div>
      <div class="card">
        <div class="body options">
          <Select
            label="Task"
            options={siblings.map(({ task_id, kind }) => [task_id, `${task_id} (${kind})`])}
            value={task.task_id}
            onChange={chooseTask}
          />
          {isGenerated ? (
            <>
              <div class="field">
                <span>Difficulty</span>
                <Segments
                  label="Difficulty"
                  options={["0", "1", "2", "3"]}
                  value={difficulty}
                  onChange={set("difficulty")}
                />
                <small class="hint">{DIFFICULTIES[Number(difficulty)]}</small>
              </div>
              <Select
                label="Split"
                options={["train", "validation", "test"]}
                value={split}
                onChange={set("split")}
              />
              <label class="field">
                <span>Seed</span>
                <input
                  inputMode="numeric"
                  pattern="\d{1,20}"
                  title="A whole number"
                  placeholder="a fresh one"
                  value={seed}
                  onInput={(event) => set("seed")(event.currentTarget.value.trim())}
                />
              </label>
              {environmentOptions.map(({ name, values }) => (
                <Select
                  key={name}
                  label={name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ")}
                  options={[any, ...values]}
                  value={chosen[name] ?? ""}
                  onChange={set(name)}
                />
              ))}
            </>
          ) : (
            <p class="hint wide">
              {task.description} It is one fixed scenario, for comparison with published scores.
            </p>
          )}
        </div>
        <div class="actions launch">
          <button class="primary">Play it yourself</button>
          <Select
            label="Built-in agent"
            options={task.agents.map(({ name }) => name)}
            value={agent}
            onChange={set("agent")}
          />
          <button id="watch">Watch</button>
          <span class="hint">{task.agents.find(({ name }) => name === agent)?.description}</span>
        </div>
      </div>
    </form>
  );
}

export function Start({ query }: { query: Query }) {
  const game = savedGame();
  const last = game?.entries.at(-1);
  const schemas = useRequest<{ reset: Schema }>("schema");
  return (
    <div class="stack start">
      <div class="hero">
        <h1>Train agents to defend applications.</h1>
        <p>Play an episode with the tools that a model gets, then read why it scored what it did.</p>
      </div>
      {game && last && !last.done && (
        <p class="notice">
          <span>
            Your {last.observation.task_id} episode is at step {last.observation.step_count}.
          </span>
          <a href={href("play", game.options)}>Resume it</a>
        </p>
      )}
      <Loaded from={useRequest<Task[]>("tasks")}>
        {(tasks) => (
          <Loaded from={schemas}>
            {({ reset }) => <Chooser tasks={tasks} resetSchema={reset} query={query} />}
          </Loaded>
        )}
      </Loaded>
    </div>
  );
}
