import json
import warnings

import gymnasium
from gymnasium.utils.env_checker import check_env

from helpers import get_trajectory, list_actions


def build_environment_id(task):
    return f"appsec_gym.gymnasium:appsec_gym/{task}-v{get_trajectory(task)['header']['task_version']}"


def test_check_env_passes_without_warnings(task, backend_keywords):
    with (
        gymnasium.make(build_environment_id(task), **backend_keywords) as env,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error")
        check_env(env.unwrapped, skip_render_check=True)


def test_step_distinguishes_termination_from_truncation(task):
    env = gymnasium.make(build_environment_id(task))
    briefing, info = env.reset(seed=1)
    assert briefing == get_trajectory(task)["entries"][0]["observation"]["text"] and info["tools"]
    *_, (_, reward, terminated, truncated, info) = (
        env.step(json.dumps(action)) for action in list_actions(get_trajectory(task))
    )
    assert (reward, terminated, truncated) == (get_trajectory(task)["outcome"]["score"], True, False)

    env.reset(options={"max_steps": 1})
    _, _, terminated, truncated, info = env.step("not JSON")
    assert (terminated, truncated) == (False, True) and info["error"]


def test_async_vector_env_steps_in_worker_processes():
    envs = gymnasium.make_vec(
        "appsec_gym.gymnasium:appsec_gym/triage-v1", 2, "async", vector_kwargs={"shared_memory": False}
    )
    try:
        briefings, _ = envs.reset(seed=1)
        assert [*briefings] == [
            get_trajectory("triage", seed)["entries"][0]["observation"]["text"] for seed in (1, 2)
        ]
        texts, *_ = envs.step(
            [json.dumps(list_actions(get_trajectory("triage", seed))[0]) for seed in (1, 2)]
        )
        assert [*texts] == [
            get_trajectory("triage", seed)["entries"][1]["observation"]["text"] for seed in (1, 2)
        ]
    finally:
        envs.close()
