"""Steps many environments in parallel."""

from collections.abc import Iterable, Mapping
from typing import Any

from appsec_gym import _native
from appsec_gym._native import Step
from appsec_gym.env import Env


class Batch:
    """Steps environments on all cores, without the GIL. They may differ in task, and be local or remote.

    Each call takes one item per environment and returns one result per environment. A None item skips its
    environment, whose result is None. If any environment fails, `BatchError.results` contains all results.
    """

    def __init__(self, envs: Iterable[Env]) -> None:
        self.envs = tuple(envs)
        self._batch = _native.Batch([env._session for env in self.envs])

    def reset(self, rows: Iterable[int | Mapping[str, Any] | None] | None = None) -> list[Step]:
        """Starts episodes from seeds or dicts of reset options; by default, each with a random seed."""
        if rows is None:
            rows = [{}] * len(self)
        return self._batch.reset(
            [row if row is None or isinstance(row, (dict, Mapping)) else {"seed": row} for row in rows]
        )

    def step(self, actions: Iterable[object]) -> list[Step]:
        return self._batch.step(list(actions))

    def finish(self) -> list[Step]:
        """Ends and scores every episode in its current state."""
        return self._batch.finish(self.envs)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def __len__(self) -> int:
        return len(self.envs)

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.envs,)
