"""OpenEnv's own server with a no-op environment: the baseline of the benchmarks."""

import argparse
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app


class AnyAction(Action):
    tool_name: str
    arguments: dict[str, Any]


class NullEnvironment(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int | None = None, episode_id: str | None = None, **options: Any) -> Observation:
        return Observation()

    def step(self, action: AnyAction, timeout_s: float | None = None, **options: Any) -> Observation:
        return Observation(reward=0.0)

    @property
    def state(self) -> State:
        return State()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    app = create_app(NullEnvironment, AnyAction, Observation, max_concurrent_envs=1024)
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port, log_level="critical")
