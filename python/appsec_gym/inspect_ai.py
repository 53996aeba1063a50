"""Inspect tasks: `inspect eval appsec_gym/triage --model ...`, and one like it for each task."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolDef, ToolParams

from appsec_gym import registry
from appsec_gym._signatures import get_description
from appsec_gym.asynchronous import AsyncEnv
from appsec_gym.dataset import build_dataset
from appsec_gym.env import make_or_connect
from appsec_gym.errors import AppsecGymError
from appsec_gym.registry import DEFAULT_DIFFICULTY, split_keywords


def episodes_task(rows: Iterable[Mapping[str, Any]], **keywords: Any) -> Task:
    """Builds a task with one sample per row. Keywords are `url`, and those of `connect` or `make`."""
    open_episodes: dict[str, AsyncEnv] = {}

    # Inspect logs a solver's arguments, and keywords may hold a token, so a closure captures them.
    @solver(name="appsec_gym/play")
    def build_solver() -> Solver:
        async def run_episode(state: TaskState, generate: Generate) -> TaskState:
            env = open_episodes[state.uuid] = AsyncEnv(make_or_connect(**keywords))
            state.user_prompt.text = (await env.reset(**state.metadata["options"])).text
            state.tools = [_build_tool(env, tool) for tool in await env.tools()]
            # Inspect rejects some invalid calls itself, so they do not count toward `max_steps`.
            for _ in range((await env.state())["max_steps"]):
                state = await generate(state, tool_calls="single")
                if not state.output.message.tool_calls or (await env.state())["done"]:
                    break
            return state

        return run_episode

    # Grading in the scorer, not the solver, also scores a sample that hit a token or time limit.
    @scorer(name="appsec_gym/grader", metrics={"score": [mean(), stderr()], "success": [mean(), stderr()]})
    def build_scorer() -> Scorer:
        async def score_sample(state: TaskState, target: Target) -> Score:
            final_observation = (await open_episodes[state.uuid].finish()).observation
            return Score(
                value={"score": final_observation["score"], "success": float(final_observation["success"])},
                metadata={
                    name: final_observation[name] for name in ("end_reason", "score_breakdown", "step_count")
                },
            )

        return score_sample

    async def close_episode(state: TaskState) -> None:
        if env := open_episodes.pop(state.uuid, None):
            await env.close()

    samples = [
        Sample(id=index, input="(the briefing)", metadata={"options": dict(row)})
        for index, row in enumerate(rows, start=1)
    ]
    return Task(dataset=samples, solver=build_solver(), scorer=build_scorer(), cleanup=close_episode)


def _build_tool(env: AsyncEnv, tool: Mapping[str, Any]) -> Any:
    async def call_tool(**kwargs: Any) -> str:
        try:
            return (await env.step({"tool_name": tool["name"], "arguments": kwargs})).text
        except (AppsecGymError, OSError) as error:
            # Inspect shows a ValueError or an OSError to the model, but a RuntimeError fails the sample.
            raise RuntimeError(f"environment error: {error}") from error

    schema = tool["input_schema"]
    properties = {
        name: {**property_schema, "description": get_description(name, property_schema)}
        for name, property_schema in schema["properties"].items()
    }
    parameters = ToolParams(properties=properties, required=schema.get("required", []))
    return ToolDef(call_tool, tool["name"], tool["description"], parameters, max_output=0).as_tool()


def _register_task(listing: Mapping[str, Any]) -> Callable[..., Task]:
    task_id, default_episodes = listing["task_id"], 100 if listing["kind"] == "generated" else 1

    def build_task(
        episodes: int = default_episodes,
        seed: int = 0,
        split: str = "test",
        difficulty: int = DEFAULT_DIFFICULTY,
        url: str | None = None,
        **keywords: Any,
    ) -> Task:
        options, env_keywords = split_keywords(keywords)
        rows = build_dataset(
            episodes, task_id, difficulty=difficulty, split=split, first_seed=seed, **options
        )
        inspect_task = episodes_task(rows, url=url, **env_keywords)
        inspect_task.version = listing["version"]
        return inspect_task

    build_task.__name__, build_task.__doc__ = task_id, listing["description"]
    registered_task: Callable[..., Task] = task(name=task_id)(build_task)
    return registered_task


_TASKS = {listing["task_id"]: _register_task(listing) for listing in registry.tasks()}


def __getattr__(name: str) -> Callable[..., Task]:
    if name in _TASKS:
        return _TASKS[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
