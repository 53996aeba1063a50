import itertools
import json
import pickle
import signal
import socket
import threading

import pytest

import appsec_gym
from helpers import TASKS, get_trajectory, list_actions, list_steps, step_to_dict


def test_mixed_batch_matches_single_environments(open_env):
    rows = [{"task": task, "seed": seed} for task in TASKS for seed in (1, 2)]
    trajectories = [get_trajectory(row["task"], row["seed"]) for row in rows]
    with appsec_gym.Batch(open_env(None) for _ in rows) as batch:
        rounds = [
            batch.reset(rows),
            *map(batch.step, itertools.zip_longest(*map(list_actions, trajectories))),
        ]
        for steps, trajectory in zip(zip(*rounds, strict=True), trajectories, strict=True):
            assert [step_to_dict(step) for step in steps if step is not None] == list_steps(trajectory)
        assert all(step.observation["success"] for step in batch.finish())


def test_batch_error_contains_all_results():
    batch = appsec_gym.Batch(appsec_gym.make("triage") for _ in range(3))
    batch.reset([1, None, 3])
    with pytest.raises(appsec_gym.BatchError, match=r"1 of 3 .* index 1: no episode") as raised:
        batch.step([{}, {}, None])
    step, error, skipped = pickle.loads(pickle.dumps(raised.value)).results
    assert step.observation["step_count"] == 1
    assert isinstance(error, appsec_gym.ResetNeededError) and skipped is None


def test_invalid_batch_call_leaves_episodes_unchanged():
    env = appsec_gym.make("triage")
    batch = appsec_gym.Batch([env, appsec_gym.make("triage")])
    batch.reset()
    with pytest.raises(appsec_gym.InvalidRequestError, match="2 environments, but got 1"):
        batch.step([{}])
    with pytest.raises(TypeError):
        batch.step([{}, object()])
    with pytest.raises(appsec_gym.InvalidRequestError, match="in use"):
        appsec_gym.Batch([env, env]).step([{}, {}])
    assert env.state()["step_count"] == 0


@pytest.mark.parametrize("digit_count", [400, 5000])
def test_huge_integer_is_invalid_step(open_env, digit_count):
    action = appsec_gym.tool_call("assess", query=10**digit_count)
    env = open_env("triage")
    env.reset()
    steps = [env.step(action), *appsec_gym.Batch([env]).step([action])]
    assert [step.observation["step_count"] for step in steps] == [1, 2]
    assert all("out of range" in step.observation["error"] for step in steps)


def test_deeply_nested_or_cyclic_action_is_invalid_step(open_env):
    cyclic_list = []
    cyclic_list.append(cyclic_list)
    env = open_env("triage")
    env.reset()
    for step_count, action in enumerate([json.loads("[" * 70 + "]" * 70), cyclic_list], start=1):
        observation = env.step(action).observation
        assert observation["step_count"] == step_count and "nested too deeply" in observation["error"]


def test_sigint_interrupts_blocked_batch_and_leaves_episodes_unchanged():
    local_env = appsec_gym.make("triage")
    local_env.reset(seed=1, episode_id="before")
    # The listener accepts and never responds, so the batch would block for longer than the test's timeout.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connections = []

        def interrupt_on_connection():
            connections.append(listener.accept()[0])
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        remote_env = appsec_gym.connect(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=3600)
        threading.Thread(target=interrupt_on_connection).start()
        with pytest.raises(KeyboardInterrupt):
            appsec_gym.Batch([local_env, remote_env]).reset([2, 2])
        connections[0].close()
    assert local_env.state()["episode_id"] == "before"
