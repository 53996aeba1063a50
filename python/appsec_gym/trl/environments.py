"""Classes whose public methods are a task's tools, as TRL's `environment_factory` requires."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar

from appsec_gym import registry
from appsec_gym._native import Step
from appsec_gym._signatures import build_function_schema, build_type_hint
from appsec_gym.env import make_or_connect
from appsec_gym.errors import AppsecGymError, InvalidRequestError
from appsec_gym.registry import DEFAULT_DIFFICULTY, DEFAULT_TASK, DIFFICULTIES, JsonObject, split_keywords

_EPISODE_ENDED_TEXT = "The episode has ended."
_MIN_GRADING_THREADS = 32


@functools.cache
def _get_grading_executor(_process_id: int) -> ThreadPoolExecutor:
    """Returns one executor per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(_MIN_GRADING_THREADS, os.cpu_count() or 1), "appsec-gym-grader")


class ToolEnv:
    """The base class. TRL would expose any additional public method to the model as a tool.

    Keywords are `url`, and those of `connect` or `make`.
    """

    _task: ClassVar[str]
    _difficulty: ClassVar[int]
    _tools: ClassVar[list[JsonObject]]

    def __init__(self, **keywords: Any) -> None:
        self._default_options: JsonObject = {"task": self._task, "difficulty": self._difficulty}
        options, env_keywords = split_keywords(keywords)
        self._default_options.update(options)
        self._env = make_or_connect(**env_keywords)
        self._grading_future: Future[Step] | None = None
        self._deferred_error: Exception | None = None
        #: The reset options of the open episode.
        self.options: JsonObject = {}

    def reset(self, **row: Any) -> str:
        """Starts the scenario that a dataset row names, and returns its briefing."""
        row_options = {name: value for name, value in split_keywords(row)[0].items() if value is not None}
        options: JsonObject = {**self._default_options, **row_options}
        options["task"] = options.pop("task_id", options["task"])
        if "prompt" in row and options.get("seed") is None:
            raise InvalidRequestError(
                "the dataset requires a `seed` column, so that a group's rollouts share one scenario"
            )
        if self._grading_future is not None:
            self._grading_future.exception()
        self._grading_future = self._deferred_error = None
        if ENV_CLASSES.get((options["task"], options["difficulty"]), type(self))._tools is not self._tools:
            raise InvalidRequestError(
                f"{type(self).__name__} lacks the tools of `{options['task']}` at difficulty "
                f"{options['difficulty']}; use `grpo_arguments`, or a factory for each difficulty"
            )
        briefing = self._env.reset(**options).text
        self.options = options
        prompt = row.get("prompt")
        # TRL appends the briefing to the last message without a separator.
        has_text = prompt[-1]["content"] if isinstance(prompt, list) and prompt else prompt
        return f"\n\n{briefing}" if has_text else briefing

    def get_reward(self) -> float:
        """Returns the episode's score, even if it is unfinished. Raises a deferred environment error."""
        return float(self.ending["score"])

    @property
    def ending(self) -> JsonObject:
        """Ends the episode, and returns its last observation: `score`, `success`, `score_breakdown`, ..."""
        if self._deferred_error is not None:
            raise self._deferred_error
        return self._start_grading().result().observation

    def _start_grading(self) -> Future[Step]:
        if self._grading_future is None:
            self._grading_future = _get_grading_executor(os.getpid()).submit(self._env.finish)
        return self._grading_future

    def _call_tool(self, tool_name: str, arguments: JsonObject) -> str:
        if self._grading_future is not None or self._deferred_error is not None:
            return _EPISODE_ENDED_TEXT
        try:
            step = self._env.step_ungraded({"tool_name": tool_name, "arguments": arguments})
        except InvalidRequestError as error:
            # Arguments that exceed the nesting or size limit are an invalid action.
            return f"Error: {error}"
        except (AppsecGymError, OSError) as error:
            # TRL shows a tool's exception to the model and continues, so `get_reward` raises it instead.
            self._deferred_error = error
            return _EPISODE_ENDED_TEXT
        if step.done:
            self._start_grading()
        return step.text

    def __getstate__(self) -> JsonObject:
        if self._grading_future is not None:
            self._grading_future.exception()
        return {**vars(self), "_grading_future": None}


def _build_tool_method(tool: Mapping[str, Any]) -> Callable[..., str]:
    name, parameters = tool["name"], build_function_schema(tool)["function"]["parameters"]

    # Accepts any keywords, so that invalid ones count as a step and get the environment's error message.
    def call_tool(self: ToolEnv, /, **arguments: Any) -> str:
        return self._call_tool(name, arguments)

    hints = {argument: build_type_hint(schema) for argument, schema in parameters["properties"].items()}
    signature_parameters = [
        inspect.Parameter(
            argument,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=hint,
            default=inspect.Parameter.empty if argument in parameters.get("required", []) else None,
        )
        for argument, hint in hints.items()
    ]
    argument_lines = [
        f"    {argument}: {schema['description']}" for argument, schema in parameters["properties"].items()
    ]
    call_tool.__name__ = call_tool.__qualname__ = name
    call_tool.__doc__ = "\n".join(
        [tool["description"], *(["", "Args:", *argument_lines] if argument_lines else [])]
    )
    call_tool.__annotations__ = hints
    self_parameter = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    call_tool.__signature__ = inspect.Signature([self_parameter, *signature_parameters])  # type: ignore[attr-defined]
    return call_tool


def _build_env_classes(task: str) -> Iterator[tuple[tuple[str, int], type[ToolEnv]]]:
    """Yields one class per distinct tool set. Only the default difficulty's class name has no suffix."""
    classes: list[type[ToolEnv]] = []
    for difficulty in dict.fromkeys([DEFAULT_DIFFICULTY, *DIFFICULTIES]):
        tools = registry.tools(task, difficulty=difficulty)
        if not any(env_class._tools == tools for env_class in classes):
            name = f"{task.title().replace('_', '')}Env{difficulty if classes else ''}"
            members: JsonObject = {tool["name"]: _build_tool_method(tool) for tool in tools}
            members.update(_task=task, _difficulty=difficulty, _tools=tools, __module__=__package__)
            classes.append(type(name, (ToolEnv,), members))
        yield (task, difficulty), next(env_class for env_class in classes if env_class._tools == tools)


ENV_CLASSES = dict(entry for task in registry.tasks() for entry in _build_env_classes(task["task_id"]))


def environment_factory(
    task: str = DEFAULT_TASK, *, difficulty: int = DEFAULT_DIFFICULTY, **keywords: Any
) -> Callable[[], ToolEnv]:
    """Returns a picklable factory for `task`. Keywords are `url`, and those of `connect` or `make`."""
    registry.tools(task, difficulty=difficulty)  # Raises the error that lists the valid values.
    return functools.partial(ENV_CLASSES[task, difficulty], difficulty=difficulty, **keywords)
