"""The official MCP client."""

import asyncio

import pytest
from mcp import Client
from server_process import ENVIRONMENTS, SEED, fetch_solver_trajectory


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_mcp_client_solves_every_environment(url, environment):
    reset_entry, steps = fetch_solver_trajectory(url, environment, difficulty=2)

    async def run_episode():
        async with Client(f"{url}/{environment}/mcp?seed={SEED}&difficulty=2") as client:
            tool_names = {tool.name for tool in (await client.list_tools()).tools}
            assert {step["action"]["tool_name"] for step in steps} < tool_names
            assert (await client.call_tool("briefing")).content[0].text == reset_entry["observation"]["text"]
            for step in steps:
                action = step.pop("action")
                result = await client.call_tool(action["tool_name"], action["arguments"])
                assert result.structured_content == step
                assert result.content[0].text == step["observation"]["text"]
                assert result.is_error == ("error" in step["observation"])
            return result.structured_content

    assert asyncio.run(run_episode())["observation"]["success"]
