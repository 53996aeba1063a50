"""Typed OpenEnv clients: `TriageEnv`, with `TriageAction` and `TriageObservation`, and so on."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from openenv.core.client_types import StepResult
from openenv.core.env_client import EnvClient
from openenv.core.env_server.types import Action, Observation, State
from pydantic import ConfigDict, Field, create_model

from appsec_gym import registry
from appsec_gym._signatures import build_type_hint
from appsec_gym.registry import JsonObject


class ToolAction(Action):
    tool_name: str
    arguments: JsonObject = Field(default_factory=dict)


class TextObservation(Observation):
    model_config = ConfigDict(extra="allow")

    text: str


class EpisodeState(State):
    task_id: str
    split: str
    difficulty: int
    max_steps: int
    done: bool


class AppsecGymEnv(EnvClient):
    """A client of a server's root or of an environment's prefix. Subclasses type one environment's fields."""

    task: ClassVar[str | None] = None
    observation_type: ClassVar[type[TextObservation]] = TextObservation

    # OpenEnv's synchronous wrapper calls this method instead of `reset`.
    async def _reset_async(self, **options: Any) -> StepResult:
        return await super()._reset_async(
            **(options if "task_id" in options else {"task": self.task, **options})
        )

    async def finish(self) -> StepResult:
        """Ends and scores the episode in its current state."""
        return self._parse_result((await self._send_and_receive({"type": "finish"}))["data"])

    def _step_payload(self, action: Action | JsonObject) -> JsonObject:
        return dict(action if isinstance(action, Mapping) else action.model_dump())

    def _parse_result(self, payload: JsonObject) -> StepResult:
        reward, done = payload["reward"], payload["done"]
        observation = self.observation_type(**{**payload["observation"], "reward": reward, "done": done})
        return StepResult(observation=observation, reward=reward, done=done)

    def _parse_state(self, payload: JsonObject) -> EpisodeState:
        return EpisodeState(**payload)


def _build_classes(environment: str) -> list[type]:
    """Returns the action, observation and client classes of `environment`."""
    schemas, class_prefix = registry.load_gym({}).generate_schemas(environment), environment.title()
    calls = [call.get("properties", {}).get("tool_name", {}) for call in schemas["action"]["anyOf"]]
    tool_names: Any = Literal[tuple(dict.fromkeys(call["const"] for call in calls if "const" in call))]
    action = create_model(
        f"{class_prefix}Action", __base__=ToolAction, __module__=__name__, tool_name=(tool_names, ...)
    )
    fields = {
        name: (build_type_hint(schema), ...)
        if name in schemas["observation"]["required"]
        else (build_type_hint(schema) | None, None)
        for name, schema in schemas["observation"]["properties"].items()
        if name not in TextObservation.model_fields
    }
    observation = create_model(
        f"{class_prefix}Observation", __base__=TextObservation, __module__=__name__, **fields
    )
    members = {"task": environment, "observation_type": observation, "__module__": __name__}
    return [action, observation, type(f"{class_prefix}Env", (AppsecGymEnv,), members)]


_CLASSES = {
    generated_class.__name__: generated_class
    for name in registry.list_generated_tasks()
    for generated_class in _build_classes(name)
}


def __getattr__(name: str) -> Any:
    if name in _CLASSES:
        return _CLASSES[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
