"""Gymnasium environments. Importing this registers `appsec_gym/triage-v1` and one like it for each task."""

import json
import string
from typing import Any

import gymnasium

from appsec_gym import registry
from appsec_gym._native import Step
from appsec_gym.env import make_or_connect
from appsec_gym.registry import JsonObject

# The exclusive upper bound of a sampled seed. The environments use the same bound.
_SEED_LIMIT = 2**53


class AnyText(gymnasium.Space):
    """The space of all strings. Advisories, code and model output exceed the fixed alphabet of `Text`."""

    def sample(self, mask: None = None, probability: None = None) -> str:
        return "".join(self.np_random.choice([*string.printable], self.np_random.integers(64)))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    @property
    def is_np_flattenable(self) -> bool:
        return False


class AppsecGymEnv(gymnasium.Env):
    """Observations are text, and actions are tool calls as JSON text or dicts. `info` has the other fields.

    Keywords are `url`, and those of `connect` or `make`.
    """

    def __init__(self, task: str | None = None, **keywords: Any) -> None:
        self._env = make_or_connect(task, **keywords)
        self.observation_space, self.action_space = AnyText(), AnyText()

    def reset(self, *, seed: int | None = None, options: JsonObject | None = None) -> tuple[str, JsonObject]:
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(_SEED_LIMIT))
        first_step = self._env.reset(**{"seed": seed, **(options or {})})
        return first_step.text, {**_build_info(first_step), "tools": self._env.tools()}

    def step(self, action: Any) -> tuple[str, float, bool, bool, JsonObject]:
        step = self._env.step(_parse_action(action))
        truncated = step.done and step.observation["end_reason"] == "max_steps"
        return step.text, step.reward or 0.0, step.done and not truncated, truncated, _build_info(step)

    def close(self) -> None:
        self._env.close()


def _parse_action(action: Any) -> Any:
    """Returns `action` unchanged if it is not a JSON object, so that the environment reports the error."""
    try:
        parsed = json.loads(action) if isinstance(action, str) else action
    except (ValueError, RecursionError):
        return action
    return parsed if isinstance(parsed, dict) else action


def _build_info(step: Step) -> JsonObject:
    return {name: value for name, value in step.observation.items() if name != "text"}


for _listing in registry.tasks():
    gymnasium.register(
        f"appsec_gym/{_listing['task_id']}-v{_listing['version']}",
        entry_point=f"{__name__}:{AppsecGymEnv.__name__}",
        kwargs={"task": _listing["task_id"]},
    )
