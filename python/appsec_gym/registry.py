"""Tasks, their tools and their built-in agents."""

import functools
import json
import os
from collections.abc import Container, Mapping
from typing import Any

from appsec_gym import _native

JsonObject = dict[str, Any]

# Maps each environment-specific reset option to the key of its values in a task listing. Sorted by name.
ENVIRONMENT_OPTIONS = _native.list_environment_options()
RESET_OPTIONS = frozenset({"task", *_native.list_common_options(), *ENVIRONMENT_OPTIONS})
SETTINGS = tuple(_native.list_settings())
MODEL_SETTINGS = frozenset(_native.list_model_settings())
DIFFICULTIES = range(_native.MAX_DIFFICULTY + 1)
DEFAULT_DIFFICULTY = 1
DEFAULT_TASK = "triage"


def split_keywords(
    keywords: Mapping[str, Any], names: Container[str] = RESET_OPTIONS
) -> tuple[JsonObject, JsonObject]:
    """Returns the `keywords` whose name is in `names`, and the remaining ones."""
    selected = {name: value for name, value in keywords.items() if name in names}
    return selected, {name: value for name, value in keywords.items() if name not in names}


def load_gym(settings: Mapping[str, Any]) -> _native.Gym:
    """Returns a registry, cached with its loaded data until `settings` or the files that they name change."""
    settings_json = json.dumps(settings, sort_keys=True, default=os.fspath)
    variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith("APPSEC_GYM_"))
    return _load_cached_gym(
        settings_json,
        variables,
        _get_file_versions([*json.loads(settings_json).values(), *dict(variables).values()]),
    )


@functools.lru_cache(maxsize=4)
def _load_cached_gym(settings: str, _variables: object, _files: object) -> _native.Gym:
    """`_variables` and `_files` only extend the cache key."""
    return _native.Gym(json.loads(settings))


def _get_file_versions(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_get_file_versions, value))
    if isinstance(value, str) and os.path.exists(value):
        return os.path.abspath(value), os.stat(value).st_mtime_ns
    return None


def tasks(**settings: Any) -> list[JsonObject]:
    """Lists every task with its environment, step limits, option values and built-in agents."""
    return load_gym(settings).list_tasks()


def list_generated_tasks() -> list[str]:
    """Returns the ids of the procedurally generated tasks, which are suitable for training."""
    return [task["task_id"] for task in tasks() if task["kind"] == "generated"]


def tools(task: str | None = None, **keywords: Any) -> list[JsonObject]:
    """Lists the `name`, `description` and `input_schema` of each tool of `task` at its `difficulty`."""
    options, settings = split_keywords(keywords)
    return load_gym(settings).list_tools({"task": task, **options})


def tool_call(tool_name: str, /, **arguments: Any) -> JsonObject:
    """Returns the action that calls `tool_name` with `arguments`."""
    return {"tool_name": tool_name, "arguments": arguments}


def play(task: str | None = None, *, agent: str = "solver", **keywords: Any) -> JsonObject:
    """Runs one episode with a built-in agent, and returns its trajectory. Keywords are as for `make`."""
    options, settings = split_keywords(keywords)
    return load_gym(settings).run_agent({"task": task, **options}, agent)


def read_trajectories(path: str | os.PathLike[str]) -> list[JsonObject]:
    """Returns the scored episodes in `path`, which is a run directory or a trajectory file."""
    return _native.read_trajectories(path)
