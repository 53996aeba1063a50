"""Tests that `make` and `connect` behave identically."""

import asyncio
import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
import types
from concurrent.futures import ProcessPoolExecutor

import pytest

import appsec_gym
from helpers import get_trajectory, list_actions, list_steps, step_to_dict


def test_solver_actions_reproduce_trajectory(open_env, task):
    with open_env(task) as env:
        steps = [env.reset(seed=1), *map(env.step, list_actions(get_trajectory(task)))]
        assert [*map(step_to_dict, steps)] == list_steps(get_trajectory(task))
        assert steps[-1].observation["success"] and steps[-1].text == steps[-1].observation["text"]
        assert env.state()["done"] and env.state()["step_count"] == len(steps) - 1


def test_episode_tools_match_registry(open_env, task):
    env = open_env(task, difficulty=0)
    env.reset()
    assert env.tools() == appsec_gym.tools(task, difficulty=0) != []


def test_finish_scores_unfinished_episode_once(open_env):
    env = open_env("triage", seed=1)
    env.reset()
    for action in list_actions(get_trajectory("triage"))[:-1]:
        env.step(action)
    final_step = env.finish()
    assert final_step.done and final_step.observation["end_reason"] == "finished"
    assert final_step.reward == final_step.observation["score"] > 0
    assert (env.finish().reward, env.finish().observation["score"]) == (0, final_step.reward)


def test_step_ungraded_defers_grading_to_finish(open_env):
    env = open_env("triage")
    env.reset(seed=1)
    *_, pending = map(env.step_ungraded, list_actions(get_trajectory("triage")))
    assert (pending.done, pending.reward) == (True, None) and "score" not in pending.observation
    assert (
        step_to_dict(copy.copy(env).finish())
        == step_to_dict(env.finish())
        == list_steps(get_trajectory("triage"))[-1]
    )


@pytest.mark.parametrize(
    "action",
    [
        0,
        "text",
        [1, (2, 3)],
        appsec_gym.tool_call("no_such_tool"),
        {"tool_name": "\ud800", "arguments": {1: float("nan"), "big": 2**80}},
        types.MappingProxyType({"tool_name": 5}),
    ],
)
def test_invalid_action_counts_as_step(open_env, action):
    env = open_env("triage")
    env.reset()
    step = env.step(action)
    assert step.observation["error"] and step.observation["step_count"] == 1


def test_invalid_calls_raise_typed_errors(open_env):
    env = open_env("triage")
    with pytest.raises(appsec_gym.ResetNeededError):
        env.step({})
    for options, expected_message in [
        ({"seed": -1}, "seed"),
        ({"sead": 1}, "valid: .*seed"),
        ({"task": "x"}, "triage"),
    ]:
        with pytest.raises(appsec_gym.InvalidRequestError, match=expected_message):
            open_env(None).reset(**options)
    env.reset()
    with pytest.raises(appsec_gym.InvalidRequestError, match="`action` must not be None"):
        env.step(None)
    with pytest.raises(TypeError, match="`set` is not JSON serializable"):
        env.step({"tool_name": {1}})
    with pytest.raises(appsec_gym.InvalidRequestError):
        env.reset(task="x")
    assert env.state()["step_count"] == 0
    env.close()
    with pytest.raises(appsec_gym.ResetNeededError):
        env.state()


def test_make_validates_keywords_eagerly():
    with pytest.raises(appsec_gym.InvalidRequestError, match="valid: triage"):
        appsec_gym.make("tirage")
    with pytest.raises(appsec_gym.InvalidRequestError, match=r"dificulty.*eval_key.*difficulty"):
        appsec_gym.make("triage", dificulty=1)


def test_recorded_trajectory_matches_native_trajectory():
    env = appsec_gym.make("triage", record=True)
    env.reset(seed=1)
    with pytest.raises(appsec_gym.InvalidRequestError, match="not ended"):
        env.trajectory()
    for action in list_actions(get_trajectory("triage")):
        env.step(action)
    assert env.trajectory("solver") == env.trajectory("solver") == get_trajectory("triage")


def execute_actions(env, actions):
    return [*map(env.step, actions)]


def test_pickled_episode_continues_in_worker_process(open_env, task):
    first_action, *remaining_actions = list_actions(get_trajectory(task))
    env = open_env(task)
    env.reset(seed=1, episode_id="mine")
    env.step(first_action)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        worker_steps = workers.submit(execute_actions, env, remaining_actions).result()
    assert pickle.loads(pickle.dumps(env)).state() == env.state()
    assert worker_steps == execute_actions(env, remaining_actions) and worker_steps[-1].observation["success"]


def test_copy_preserves_random_seed(open_env):
    env = open_env("triage")
    env.reset()
    assert copy.deepcopy(env).finish() == env.finish()


def test_restoring_private_episode_requires_eval_key(monkeypatch):
    monkeypatch.setenv("APPSEC_GYM_EVAL_KEY", "secret")
    env = appsec_gym.make("triage")
    env.reset(seed=1, split="test")
    pickled_env = pickle.dumps(env)
    assert b"secret" not in pickled_env
    monkeypatch.delenv("APPSEC_GYM_EVAL_KEY")
    with pytest.raises(appsec_gym.EnvironmentFaultError, match="cannot be restored"):
        pickle.loads(pickled_env).finish()


def test_parent_and_child_continue_episode_after_fork(open_env, task):
    actions = list_actions(get_trajectory(task))
    batch = appsec_gym.Batch(open_env(task) for _ in range(2))
    batch.reset([1, 1])
    middle_index = len(actions) // 2
    for action in actions[:middle_index]:
        batch.step([action] * 2)

    def execute_remaining_actions():
        for action in actions[middle_index:]:
            final_step = batch.step([action] * 2)
        assert [*map(step_to_dict, final_step)] == [list_steps(get_trajectory(task))[-1]] * 2
        batch.close()

    child = multiprocessing.get_context("fork").Process(target=execute_remaining_actions, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    execute_remaining_actions()


def test_forked_workers_draw_different_seeds():
    env = appsec_gym.make("triage")
    env.reset()
    context = multiprocessing.get_context("fork")
    briefings = context.Queue()
    for _ in range(3):
        context.Process(target=lambda: briefings.put((os.getpid(), env.reset().text))).start()
    assert len({briefings.get(timeout=60)[1] for _ in range(3)}) == 3


def test_async_environments_run_concurrently(open_env, task):
    async def run_episode(seed):
        async with appsec_gym.AsyncEnv(open_env(task)) as env:
            steps = [await env.reset(seed=seed)]
            # Concurrently awaited calls still run in submission order.
            steps += await asyncio.gather(*map(env.step, list_actions(get_trajectory(task, seed))))
            return [*map(step_to_dict, steps)]

    async def run_episodes():
        return await asyncio.gather(*map(run_episode, [1, 2]))

    assert asyncio.run(run_episodes()) == [list_steps(get_trajectory(task, seed)) for seed in [1, 2]]


def test_missing_runtime_raises_environment_error(tmp_path):
    program = (
        "import appsec_gym; env = appsec_gym.make('repair', framework='django'); env.reset(); env.finish()"
    )
    variables = os.environ | {"APPSEC_GYM_PYTHON": str(tmp_path / "missing")}
    result = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True)
    assert "EnvironmentFaultError" in result.stderr and "APPSEC_GYM_PYTHON" in result.stderr
