"""The state that verifiers synchronizes between a rollout and the tool server."""

from typing import Any

import verifiers.v1 as vf
from pydantic import Field

from appsec_gym.asynchronous import AsyncEnv
from appsec_gym.env import make_or_connect


class RolloutState(vf.State):
    episode_key: str = ""
    keywords: dict[str, Any] = Field(default_factory=dict)
    options: dict[str, Any] = Field(default_factory=dict)
    actions: list[dict[str, Any]] = Field(default_factory=list)
    final_observation: dict[str, Any] | None = None
    error_message: str | None = None

    async def restore_env(self) -> AsyncEnv:
        """Returns a new environment in the rollout's state, by replaying `actions`."""
        env = AsyncEnv(make_or_connect(**self.keywords))
        await env.reset(**self.options)
        for action in self.actions:
            await env.step(action)
        return env
