"""Runs many episodes: `evaluate` returns a report, and `collect` returns a policy's trajectories."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from appsec_gym import _native
from appsec_gym._native import Step
from appsec_gym.env import make
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import DEFAULT_TASK, MODEL_SETTINGS, JsonObject, load_gym, split_keywords

Policy = Callable[[list[Step], list[JsonObject]], object]

_DEFAULT_EPISODE_COUNT = 100
_ALTERNATIVES_TO_CLI_FLAGS = {
    "agent_cmd": "run `appsec-gym eval --agent-cmd`",
    "fail_under": "test the report's `mean_score`, `stopped` and `errors`",
    "no_baselines": "pass `baselines=False`",
}


def evaluate(
    task: str | Iterable[str] | None = None,
    *,
    on_episode: Callable[[JsonObject], object] | None = None,
    **keywords: Any,
) -> JsonObject:
    """Runs the equivalent of `appsec-gym eval --format json`, and returns the report.

    Args:
        task: One task or several; by default `triage`.
        on_episode: Called with the trajectory of each newly scored episode.
        **keywords: The command's flags: `agent`, `agent_name`, `episodes`, `dataset` (a path or rows),
            `attempts`, `seed`, `difficulty` (one or several), `out`, `concurrency`, `baselines`, other reset
            options, the model's settings (`model`, `base_url`, ...) and the settings of `make`.
    """
    request, settings = build_evaluation_request(task, **keywords)
    return _native.run_evaluation(load_gym(settings), request, on_episode)


def build_evaluation_request(
    task: str | Iterable[str] | None,
    *,
    agent: str | None = None,
    agent_name: str | None = None,
    episodes: int | None = None,
    dataset: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | None = None,
    attempts: int = 1,
    difficulty: int | Iterable[int] = (),
    out: str | os.PathLike[str] | None = None,
    concurrency: int | None = None,
    baselines: bool | None = None,
    **keywords: Any,
) -> tuple[JsonObject, JsonObject]:
    """Returns the request for the native module, and the settings for `load_gym`."""
    options, keywords = split_keywords(keywords)
    model_settings, settings = split_keywords(keywords, MODEL_SETTINGS)
    for name in _ALTERNATIVES_TO_CLI_FLAGS.keys() & settings.keys():
        raise InvalidRequestError(f"`evaluate` takes no `{name}`: {_ALTERNATIVES_TO_CLI_FLAGS[name]}")
    if (task_id := options.pop("task_id", None)) is not None:
        if task is not None and task != task_id:
            raise InvalidRequestError("pass `task` or `task_id`, not both")
        task = task_id
    if task is None:
        task = DEFAULT_TASK
    agent = agent or ("llm" if model_settings else "solver")
    if model_settings and agent != "llm":
        raise InvalidRequestError(
            f"`{next(iter(model_settings))}` applies only to the agent `llm`, not `{agent}`"
        )
    if dataset is not None and episodes is not None:
        raise InvalidRequestError("pass `dataset` or `episodes`, not both")
    if isinstance(dataset, (str, os.PathLike)):
        dataset = _native.read_dataset_rows(dataset)
    request = {
        "tasks": [task] if isinstance(task, str) else list(task),
        "difficulty": list(difficulty) if isinstance(difficulty, Iterable) else [difficulty],
        "options": options,
        "episodes": _DEFAULT_EPISODE_COUNT if episodes is None else episodes,
        "dataset": None if dataset is None else [*dataset],
        "agent_name": agent_name,
        "attempts": attempts,
        "agent": agent,
        "model": model_settings,
        "out": None if out is None else os.fspath(out),
        "concurrency": concurrency,
        "baselines": agent == "llm" if baselines is None else baselines,
    }
    return request, settings


def collect(
    policy: Policy, rows: Iterable[Mapping[str, Any]], *, agent: str = "python", **keywords: Any
) -> list[JsonObject]:
    """Runs one episode for each row of reset options, and returns the trajectories in that order.

    Args:
        policy: Takes the episode's steps so far and its tools, and returns an action, or None to stop.
        rows: Dicts of reset options, such as those from `build_dataset`.
        agent: The name that the trajectories record.
        **keywords: As for `make`.
    """
    trajectories = []
    with make(record=True, **keywords) as env:
        for row in rows:
            steps, tools = [env.reset(**row)], env.tools()
            while not steps[-1].done:
                action = policy(steps, tools)
                steps.append(env.finish() if action is None else env.step(action))
            trajectories.append(env.trajectory(agent))
    return trajectories
