"""Compares runs on a two-node cluster with the same runs in this process."""

import json
import os
import signal

import psutil
import pytest
import ray

import appsec_gym.ray
from helpers import TASKS, MockModelServer, get_trajectory


@pytest.fixture(scope="module", autouse=True)
def driver(cluster):
    ray.init(address=cluster.address)
    yield
    ray.shutdown()


def read_sorted_trajectories(directory):
    return sorted(map(json.dumps, appsec_gym.read_trajectories(directory)))


def list_busy_workers():
    children = psutil.Process().children(recursive=True)
    return [
        process
        for process in children
        if process.status() != psutil.STATUS_ZOMBIE and "_run_shard" in str(process.cmdline())
    ]


def test_sharded_run_matches_local_run_and_resumes(tmp_path):
    plan = {"task": TASKS, "difficulty": 0, "seed": 3, "attempts": 2}
    appsec_gym.evaluate(**{**plan, "task": "triage", "seed": 4}, episodes=1, out=tmp_path / "cluster")
    report = appsec_gym.ray.evaluate(**plan, episodes=4, shard_size=3, out=tmp_path / "cluster")
    assert report == appsec_gym.evaluate(**plan, episodes=4, out=tmp_path / "local")
    assert read_sorted_trajectories(tmp_path / "cluster") == read_sorted_trajectories(
        tmp_path / "local"
    ) and report["episodes"] == 8 * len(TASKS)


def test_sharded_dataset_matches_local_run():
    rows = [{"seed": 9}, {"task": "audit"}, {"seed": 9}, {"seed": 0, "difficulty": 2}]
    plan = {"dataset": rows, "difficulty": 0, "agent": "random"}
    report = appsec_gym.ray.evaluate(**plan, shard_size=1)
    assert report == appsec_gym.evaluate(**plan) and report["episodes"] == 4


def test_killed_worker_causes_no_missing_or_duplicate_episode(tmp_path):
    trajectories, killed_workers = [get_trajectory("triage", seed) for seed in range(0, 16, 2)], []

    def kill_worker_once(model):
        if len(model.requests) >= 60 and not killed_workers:
            killed_workers.append(list_busy_workers()[0])
            killed_workers[0].send_signal(signal.SIGKILL)

    plan = {"model": "scripted", "episodes": 16, "concurrency": 1, "baselines": False}
    with MockModelServer(trajectories, kill_worker_once) as model:
        report = appsec_gym.ray.evaluate(**plan, base_url=model.url, shard_size=4, out=tmp_path / "cluster")
    with MockModelServer(trajectories) as reference_model:
        assert report == appsec_gym.evaluate(**plan, base_url=reference_model.url, out=tmp_path / "local")
    assert killed_workers and len(model.requests) >= len(reference_model.requests)
    assert (
        read_sorted_trajectories(tmp_path / "cluster") == read_sorted_trajectories(tmp_path / "local")
        and report["success_rate"] == 0.5
    )


def test_shards_share_token_budget():
    with MockModelServer() as model:
        report = appsec_gym.ray.evaluate(
            model="scripted",
            base_url=model.url,
            token_budget=3000,
            concurrency=1,
            shard_size=2,
            baselines=False,
        )
    # A response costs 100 tokens, and each of the two shards may have one request in flight.
    assert report["stopped"] == {"reason": "token_budget"} and 20 <= len(model.requests) <= 32


def test_collect_uses_both_nodes_and_retries_killed_worker(tmp_path):
    def policy(steps, tools):
        if len(steps) == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if ray.get_runtime_context().get_task_id():
            (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        return {"tool_name": tools[len(steps) - 1]["name"]} if len(steps) < 3 else None

    rows = appsec_gym.build_dataset(40, ["triage", "audit"])
    assert appsec_gym.ray.collect(policy, rows, shard_size=3) == appsec_gym.collect(policy, rows)
    assert len([*tmp_path.glob("node-*")]) == 2


def test_driver_rejects_node_without_eval_key(monkeypatch):
    monkeypatch.setenv("APPSEC_GYM_EVAL_KEY", "only the driver has it")
    with pytest.raises(appsec_gym.InvalidRequestError, match="APPSEC_GYM_EVAL_KEY"):
        appsec_gym.ray.evaluate(episodes=1, split="test")
    with pytest.raises(appsec_gym.InvalidRequestError, match="APPSEC_GYM_EVAL_KEY"):
        appsec_gym.ray.collect(lambda *_: None, [{"seed": 1, "split": "test"}])
