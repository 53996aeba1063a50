import asyncio

import pydantic
import pytest

from appsec_gym import openenv
from helpers import compute_score, get_trajectory, list_actions


def test_typed_clients_run_each_environment(url, task):
    client, action, observation = (
        getattr(openenv, task.title() + suffix) for suffix in ("Env", "Action", "Observation")
    )
    with client(url).sync() as env:
        results = [
            env.reset(seed=1),
            *(env.step(action(**fields)) for fields in list_actions(get_trajectory(task))),
        ]
        assert env.state().task_id == task and env.finish().observation.success
    for result, entry in zip(results, get_trajectory(task)["entries"], strict=True):
        assert isinstance(result.observation, observation) and not result.observation.model_extra
        assert result.observation.model_dump(include=entry["observation"].keys()) == entry["observation"]
        assert (result.reward, result.done) == (entry["reward"], entry["done"])
    with pytest.raises(pydantic.ValidationError):
        action(tool_name="no_such_tool")


def test_async_client_finishes_episode(url):
    actions = list_actions(get_trajectory("triage"))[:-1]

    async def run_episode():
        async with openenv.TriageEnv(url) as env:
            await env.reset(seed=1)
            for action in actions:
                await env.step(action)
            return await env.finish()

    assert asyncio.run(run_episode()).observation.score == compute_score("triage", actions, seed=1) > 0
