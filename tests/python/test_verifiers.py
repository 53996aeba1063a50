"""Tests the taskset under the runner of `vf-run`, with its default harness and a mock model."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from verifiers.v1.cli.run import run_episodes
from verifiers.v1.configs.cli.run import RunnerConfig

import appsec_gym
from helpers import TASKS, FaultInjectingProxy, MockModelServer, compute_score, get_trajectory, list_actions

# With this seed, the first three rows have three different tasks.
FIRST_SEED = 6


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", "none")

    def run_taskset(trajectories, **taskset):
        with MockModelServer(trajectories) as model:
            # By default, verifiers uses a hosted runtime and a hosted model.
            config = RunnerConfig(
                env={
                    "taskset": {"id": "appsec-gym-taskset", **taskset},
                    "agent": {"runtime": {"type": "subprocess"}},
                },
                client={"type": "eval", "base_url": model.url, "api_key_var": "SCRIPTED_KEY"},
                model="scripted",
                output_dir=tmp_path,
            )
            traces = [episode.traces[0] for episode in asyncio.run(run_episodes(config))]
        return sorted(traces, key=lambda trace: trace.task.data.idx), model.requests

    return run_taskset


def test_taskset_runs_multiple_tasks_with_tool_calls(evaluate):
    task_weights = dict.fromkeys(TASKS, 1)
    rows = appsec_gym.build_dataset(3, task_weights, difficulty=0, first_seed=FIRST_SEED)
    assert {row["task"] for row in rows} == set(TASKS)
    trajectories = [get_trajectory(**row) for row in rows]
    traces, requests = evaluate(
        trajectories, tasks=task_weights, difficulty=0, episodes=3, first_seed=FIRST_SEED
    )
    assert [trace.reward for trace in traces] == [
        trajectory["outcome"]["score"] for trajectory in trajectories
    ]
    offered_tools = {frozenset(tool["function"]["name"] for tool in request["tools"]) for request in requests}
    assert offered_tools == {frozenset(tool["name"] for tool in appsec_gym.tools(**row)) for row in rows}


def test_unfinished_remote_episode_is_scored(evaluate, url):
    unfinished = {"entries": get_trajectory("triage")["entries"][:-1]}
    [trace], _ = evaluate([unfinished], episodes=1, first_seed=1, task={"url": url})
    assert trace.reward == compute_score("triage", list_actions(unfinished), seed=1) > 0


def test_environment_error_fails_rollout_and_is_hidden_from_model(evaluate, url):
    with FaultInjectingProxy(url, error_count=1000) as proxy:
        [trace], requests = evaluate(
            [get_trajectory("triage")], episodes=1, first_seed=1, task={"url": proxy.url}
        )
    assert "injected error" in str(trace.errors) and "injected error" not in str(requests)
    assert not any(trace.rewards.values())


def test_command_accepts_environment_options(tmp_path):
    trajectory = get_trajectory("repair", 0, difficulty=0, framework="express")
    taskset = {"tasks": "repair", "difficulty": 0, "framework": "express"}
    command = [Path(sys.executable).with_name("vf-run"), "appsec-gym-taskset", "-n", "1", "-m", "scripted"]
    command += [part for name, value in taskset.items() for part in (f"--env.taskset.{name}", str(value))]
    command += ["--env.agent.runtime.type", "subprocess", "--client.api-key-var", "SCRIPTED_KEY"]
    with MockModelServer([trajectory]) as model:
        command += ["--client.base-url", model.url]
        output = subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"SCRIPTED_KEY": "none"}, text=True
        )
    assert f"1/1 episodes ok, mean reward {trajectory['outcome']['score']:.3f}" in output
