"""An environment for asyncio."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from appsec_gym._native import Step
from appsec_gym.env import Env
from appsec_gym.registry import JsonObject

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Result = TypeVar("Result")


class AsyncEnv:
    """Makes the methods of an `Env` awaitable. Calls run in order; blocking calls run on a thread."""

    def __init__(self, env: Env) -> None:
        self.env = env
        # Keyed by process id, because threads do not survive a fork.
        self._executors: dict[int, ThreadPoolExecutor] = {}

    async def reset(self, **options: Any) -> Step:
        return await self._run_method(functools.partial(self.env.reset, **options))

    async def step(self, action: object) -> Step:
        return await self._run_method(functools.partial(self.env.step, action))

    async def finish(self) -> Step:
        return await self._run_method(self.env.finish)

    async def state(self) -> JsonObject:
        return await self._run_method(self.env.state)

    async def tools(self) -> list[JsonObject]:
        return await self._run_method(self.env.tools)

    async def close(self) -> None:
        await self._run_method(self.env.close)
        if executor := self._executors.pop(os.getpid(), None):
            executor.shutdown(wait=False)

    async def __aenter__(self) -> "AsyncEnv":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.env,)

    async def _run_method(self, method: Callable[[], Result]) -> Result:
        if not self._executors and not self.env._session.is_blocking():
            return method()
        # Imported lazily: these modules take longer to import than the rest of the package.
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        # A single thread ensures that a cancelled call finishes before the next one starts.
        if os.getpid() not in self._executors:
            self._executors = {os.getpid(): ThreadPoolExecutor(1, "appsec-gym")}
        return await asyncio.get_running_loop().run_in_executor(self._executors[os.getpid()], method)
