"""Runs the same episode through every interface."""

import asyncio
import json
import os
import subprocess
import urllib.parse
import urllib.request

import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from websockets.sync.client import connect

import appsec_gym
from helpers import COMMAND, list_actions, list_steps, step_to_dict

OPTIONS = {"seed": 5, "difficulty": 2, "split": "validation", "reward": "shaped"}
STEP_KEYS = ("observation", "reward", "done")


def run_with_cli(task, directory):
    binary = [os.environ["APPSEC_GYM_BIN"]] if "APPSEC_GYM_BIN" in os.environ else COMMAND
    flags = [f"--{name}={value}" for name, value in {**OPTIONS, "task": task, "out": directory}.items()]
    subprocess.run(
        [*binary, "eval", "--agent=solver", "--episodes=1", *flags], check=True, capture_output=True
    )
    lines = map(json.loads, (directory / "trajectories.jsonl").read_text().splitlines())
    return {"entries": [line["step"] for line in lines if "step" in line]}


def run_with_python(task, actions):
    env = appsec_gym.make(task)
    return [*map(step_to_dict, [env.reset(**OPTIONS), *map(env.step, actions)])]


def run_with_websocket(url, actions):
    with connect(f"{url.replace('http', 'ws')}/ws", proxy=None) as socket:

        def send_request(frame_type, data):
            socket.send(json.dumps({"type": frame_type, "data": data}))
            return json.loads(socket.recv())["data"]

        return [send_request("reset", OPTIONS), *(send_request("step", action) for action in actions)]


def run_with_http(url, actions):
    opener = urllib.request.build_opener(
        urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({})
    )

    def post_json(route, body):
        request = urllib.request.Request(
            url + route, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with opener.open(request) as response:
            return {key: value for key, value in json.load(response).items() if key in STEP_KEYS}

    return [post_json("/reset", OPTIONS), *(post_json("/step", {"action": action}) for action in actions)]


async def run_with_mcp(url, actions):
    calls = [("briefing", {}), *((action["tool_name"], action["arguments"]) for action in actions)]
    address = f"{url}/mcp?{urllib.parse.urlencode(OPTIONS)}"
    async with (
        streamable_http_client(address) as (read, write, *_),
        mcp.ClientSession(read, write) as session,
    ):
        await session.initialize()
        return [(await session.call_tool(*call)).structuredContent for call in calls]


def test_all_interfaces_return_identical_trajectories(task, url, tmp_path):
    expected = run_with_cli(task, tmp_path)
    actions, address = list_actions(expected), f"{url}/{task}"
    assert len(actions) > 2 and sum(step["reward"] or 0 for step in list_steps(expected)) == pytest.approx(
        1, abs=0.2
    )
    assert run_with_python(task, actions) == list_steps(expected)
    assert run_with_websocket(address, actions) == list_steps(expected)
    assert run_with_http(address, actions) == list_steps(expected)
    assert asyncio.run(run_with_mcp(address, actions)) == list_steps(expected)
