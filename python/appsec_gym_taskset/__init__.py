"""A verifiers taskset with the id `appsec-gym-taskset`. Tool calls reach the model as MCP tools."""

import os
import uuid
from collections.abc import Iterator
from typing import Any

import verifiers.v1 as vf
from pydantic import create_model
from verifiers.v1.harnesses.null.harness import NullHarness
from verifiers.v1.mcp import SharedToolsetConfig

from appsec_gym.dataset import build_dataset
from appsec_gym.env import make_or_connect
from appsec_gym.errors import EnvironmentFaultError
from appsec_gym.registry import DEFAULT_DIFFICULTY, DEFAULT_TASK, ENVIRONMENT_OPTIONS
from appsec_gym_taskset.state import RolloutState

__all__ = ["AppsecGymHarness", "AppsecGymTaskset"]


class AppsecGymTaskConfig(vf.TaskConfig):
    url: str | None = None
    """The URL of a server that runs the episodes. By default they run locally."""
    token_var: str | None = None
    """The environment variable that contains the operator's token for that server."""
    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Further keywords of `make` or `connect`."""

    def build_keywords(self) -> dict[str, Any]:
        token = {"token": os.environ[self.token_var]} if self.token_var else {}
        return {"url": self.url, **token, **self.settings}


_EnvironmentOptionsConfig: Any = create_model(
    "_EnvironmentOptionsConfig",
    __base__=vf.TasksetConfig,
    **dict.fromkeys(ENVIRONMENT_OPTIONS, (str | dict[str, float] | None, None)),
)


class AppsecGymConfig(_EnvironmentOptionsConfig):
    """`tasks`, `difficulty` and the environment-specific options each take a value or a dict of weights."""

    tasks: str | dict[str, float] = DEFAULT_TASK
    difficulty: int | dict[int, float] = DEFAULT_DIFFICULTY
    split: str = "train"
    episodes: int = 1000
    first_seed: int = 0
    tools: SharedToolsetConfig = SharedToolsetConfig()
    task: AppsecGymTaskConfig = AppsecGymTaskConfig()


class AppsecGymData(vf.TaskData):
    options: dict[str, Any]


class AppsecGymTask(vf.Task[AppsecGymData, RolloutState, AppsecGymTaskConfig]):
    async def setup(self, trace: vf.Trace, runtime: Any) -> None:
        state = trace.state
        state.episode_key, state.options, state.keywords = (
            uuid.uuid4().hex,
            self.data.options,
            self.config.build_keywords(),
        )

    @vf.stop
    async def episode_ended(self, trace: vf.Trace) -> bool:
        return trace.state.final_observation is not None or trace.state.error_message is not None

    @vf.reward
    async def appsec_gym(self, trace: vf.Trace) -> float:
        state = trace.state
        if state.error_message is not None:
            raise EnvironmentFaultError(state.error_message)
        final_observation = state.final_observation
        if final_observation is None:
            async with await state.restore_env() as env:
                final_observation = (await env.finish()).observation
        trace.record_metrics(
            {"success": float(final_observation["success"]), "steps": float(final_observation["step_count"])}
        )
        trace.info["appsec_gym"] = {
            name: final_observation[name] for name in ("end_reason", "score_breakdown")
        }
        return float(final_observation["score"])


class AppsecGymTaskset(vf.Taskset[AppsecGymTask, AppsecGymConfig]):
    @classmethod
    def toolsets(cls, config: AppsecGymConfig) -> list[vf.Toolset]:
        # That module runs as the tool server's `__main__`, so it must not be imported with this package.
        from appsec_gym_taskset.toolset import AppsecGymToolset

        return [AppsecGymToolset(config.tools)]

    def load(self) -> Iterator[AppsecGymTask]:
        config = self.config
        dataset_fields = {"difficulty", "split", "first_seed", *ENVIRONMENT_OPTIONS}
        with make_or_connect(**config.task.build_keywords()) as env:
            for row in build_dataset(
                config.episodes, config.tasks, **config.model_dump(include=dataset_fields)
            ):
                name = f"{row['task']}-{row['split']}-{row['seed']}"
                yield AppsecGymTask(
                    AppsecGymData(name=name, prompt=env.reset(**row).text, options=row), config.task
                )


class AppsecGymHarness(NullHarness):
    """The default harness, which has only the task's tools. With a shell, a model could run the solver."""
