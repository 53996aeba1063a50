"""OpenEnv's own clients and validators, in whichever version is installed."""

import importlib.metadata
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jsonschema
import pytest
from openenv.core.generic_client import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient
from server_process import (
    ENVIRONMENTS,
    SEED,
    TASKS,
    build_operator_headers,
    fetch_json,
    fetch_solver_trajectory,
    start_server,
)

[PACKAGE] = set(importlib.metadata.packages_distributions()["openenv"])
VERSION = tuple(int(part) for part in importlib.metadata.version(PACKAGE).split(".")[:2])


@contextmanager
def connect_client(base_url, client_class=GenericEnvClient):
    client = client_class(base_url=base_url)
    with client.sync() if VERSION >= (0, 3) else client as connected:
        yield connected


def test_generic_client_runs_episode_at_episode_url(url):
    headers = build_operator_headers(url)
    episode = fetch_json(f"{url}/triage/episodes", {}, headers)
    with connect_client(episode["url"]) as env:
        assert env.reset().observation["step_count"] == 0
        assert env.step({"tool_name": "close_report", "arguments": {"resolution_summary": "None."}}).done
    outcome = fetch_json(f"{url}/explanation?session_id={episode['session_id']}", headers=headers)["outcome"]
    assert outcome["steps"] == 1


@pytest.mark.parametrize(("environment", "task_id"), TASKS)
def test_generic_client_steps_conform_to_schemas(url, environment, task_id):
    reset_entry, steps = fetch_solver_trajectory(url, task_id)
    schemas = fetch_json(f"{url}/{environment}/schema")
    action_schema, observation_schema = (
        jsonschema.Draft202012Validator(schemas[name]) for name in ("action", "observation")
    )
    with connect_client(f"{url}/{environment}") as env:
        assert (
            env.reset(task_id=task_id, seed=SEED, episode_id="mine").observation == reset_entry["observation"]
        )
        for step in steps:
            action_schema.validate(step["action"])
            result = env.step(step["action"])
            observation_schema.validate({**result.observation, "reward": result.reward, "done": result.done})
            assert (result.observation, result.reward) == (step["observation"], step["reward"])
        assert result.done
        state = env.state()
        assert (state["episode_id"], state["step_count"]) == ("mine", len(steps))


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_tool_client_solves_every_environment(url, environment):
    reset_entry, steps = fetch_solver_trajectory(url, environment)
    with connect_client(url, MCPToolClient) as env:
        env.reset(task_id=environment, seed=SEED)
        assert {step["action"]["tool_name"] for step in steps} < {tool.name for tool in env.list_tools()}
        assert env.call_tool("briefing") == reset_entry["observation"]["text"]
        for step in steps:
            text = env.call_tool(step["action"]["tool_name"], **step["action"]["arguments"])
            assert text == step["observation"]["text"]
        assert "Score: " in text


def test_errors_state_cause_and_keep_session_usable(url):
    with connect_client(url) as env:
        with pytest.raises(RuntimeError, match="send `reset` first"):
            env.step({"tool_name": "assess"})
        with pytest.raises(RuntimeError, match="unknown task `nope`; valid: triage"):
            env.reset(task_id="nope")
        with pytest.raises(RuntimeError, match="`seed` must be an integer"):
            env.reset(seed=1.5)
        env.reset()
        assert "unknown tool `nope`" in env.step({"tool_name": "nope"}).observation["error"]


def test_oversized_message_fails_only_its_session(url):
    with connect_client(url) as other_client:
        other_client.reset()
        with pytest.raises(Exception, match="larger than the limit"), connect_client(url) as env:
            env.step({"tool_name": "x" * 5_000_000})
        assert other_client.step({"tool_name": "nope"}).observation["step_count"] == 1


def test_server_reports_capacity_reached():
    with start_server("--max-sessions", 1) as server, connect_client(server.url) as first_client:
        first_client.reset()
        with (
            pytest.raises(RuntimeError, match="CAPACITY_REACHED"),
            connect_client(server.url) as second_client,
        ):
            second_client.reset()


@pytest.mark.skipif(VERSION < (0, 3), reason="openenv-core 0.2 validates only directories")
@pytest.mark.parametrize("prefix", ["", *(f"/{name}" for name in ENVIRONMENTS)])
def test_openenv_validate_passes(url, prefix):
    command = [Path(sys.executable).with_name("openenv"), "validate", "--url", url + prefix]
    subprocess.run(command, check=True)
