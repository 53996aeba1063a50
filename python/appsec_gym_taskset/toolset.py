"""The tool server, which all of a worker's rollouts share."""

import asyncio
import weakref
from typing import Any

import verifiers.v1 as vf
from mcp.types import CallToolResult, TextContent, Tool
from verifiers.v1.mcp import SharedToolsetConfig

from appsec_gym import registry
from appsec_gym.asynchronous import AsyncEnv
from appsec_gym.errors import AppsecGymError
from appsec_gym_taskset.state import RolloutState

# The server is not notified when a rollout stops early. An evicted episode is replayed on its next call.
_MAX_OPEN_EPISODES = 512


class AppsecGymToolset(vf.Toolset[SharedToolsetConfig, RolloutState]):
    TOOL_PREFIX = None

    def register(self, mcp: Any) -> None:
        self._open_episodes: dict[str, AsyncEnv] = {}
        locks: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()
        call_with_state = self._with_state(self._call_tool)

        # Each call rewrites the whole state, so a rollout's parallel calls must be serialized.
        async def call_with_lock(name: str, arguments: dict[str, Any], *_: Any, **__: Any) -> Any:
            lock = locks.setdefault(self._state_channel(), asyncio.Lock())
            async with lock:
                return await call_with_state(name, arguments)

        mcp.list_tools, mcp.call_tool = self._with_state(self._list_tools), call_with_lock

    def _list_tools(self) -> list[Tool]:
        return [Tool(**tool) for tool in registry.tools(**self.state.options)]

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        state, text = self.state, "The episode has ended."
        if state.final_observation is None and state.error_message is None:
            try:
                text = await self._execute_action(state, {"tool_name": name, "arguments": arguments})
            except (AppsecGymError, OSError) as error:
                # verifiers shows a tool's exception to the model, so the reward function raises it instead.
                state.error_message = str(error)
        return CallToolResult(content=[TextContent(type="text", text=text)])

    async def _execute_action(self, state: RolloutState, action: dict[str, Any]) -> str:
        env = self._open_episodes.pop(state.episode_key, None) or await state.restore_env()
        step = await env.step(action)
        state.actions.append(action)
        if step.done:
            state.final_observation = step.observation
            await env.close()
        else:
            self._open_episodes[state.episode_key] = env
            if len(self._open_episodes) > _MAX_OPEN_EPISODES:
                await self._open_episodes.pop(next(iter(self._open_episodes))).close()
        return step.text


if __name__ == "__main__":
    AppsecGymToolset.run()
