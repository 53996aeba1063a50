"""The server as a process: its variables, signals, recording and public addresses."""

import json
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from server_process import BINARY, ENVIRONMENTS, SEED, fetch_json, fetch_solver_trajectory, start_server

CORES = os.sched_getaffinity(0)


def run_episode(url, environment, step_count=None):
    """Sends the solver's first `step_count` actions over HTTP, and returns the last response."""
    _, steps = fetch_solver_trajectory(url, environment)
    session_id = fetch_json(f"{url}/{environment}/reset", {"seed": SEED})["session_id"]
    bodies = [{"session_id": session_id, "action": step["action"]} for step in steps[:step_count]]
    return [fetch_json(f"{url}/step", body) for body in bodies][-1]


def count_stored_episodes(run_directory):
    subprocess.run([BINARY, "replay", run_directory / "trajectories.jsonl"], check=True)
    report = subprocess.run(
        [BINARY, "report", run_directory, "--format", "json"], check=True, stdout=subprocess.PIPE
    )
    return json.loads(report.stdout)["episodes"]


@pytest.mark.parametrize(
    ("stop_signal", "exit_code", "stored_per_environment"), [(signal.SIGTERM, 0, 2), (signal.SIGKILL, -9, 1)]
)
def test_recorded_run_replays_after_signal(tmp_path, stop_signal, exit_code, stored_per_environment):
    with start_server(APPSEC_GYM_RECORD=str(tmp_path)) as server:
        for environment in ENVIRONMENTS:
            assert run_episode(server.url, environment)["done"]
            assert not run_episode(server.url, environment, step_count=1)["done"]
        server.process.send_signal(stop_signal)
        assert server.process.wait() == exit_code
    assert count_stored_episodes(tmp_path) == stored_per_environment * len(ENVIRONMENTS)


def test_full_disk_preserves_rewards_and_stored_episodes(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with start_server("--record", tmp_path, preexec_fn=limit_file_size) as server:
        assert [run_episode(server.url, "triage")["reward"] for _ in range(20)] == [1.0] * 20
        server.process.terminate()
        assert "could not be recorded" in server.process.stderr.read()
        assert server.process.wait() == 2
    assert 0 < count_stored_episodes(tmp_path) < 20


def test_bind_error_names_port_in_use(url):
    port = url.rsplit(":", 1)[1]
    result = subprocess.run([BINARY, "serve", "--port", port], capture_output=True, text=True, timeout=30)
    assert result.returncode == 2
    assert f"cannot listen on 127.0.0.1 port {port}" in result.stderr


def test_public_host_accepts_only_programs_and_own_origins():
    with start_server("--host", "0.0.0.0", SPACE_HOST="me-gym.hf.space") as server:
        for headers, status in [
            ({"host": "gym.default.svc:8000"}, 200),
            ({"host": "10.0.0.7:8000", "origin": "https://me-gym.hf.space"}, 200),
            ({"host": "gym.example", "origin": "https://gym.example"}, 200),
            ({"host": "me-gym.hf.space", "origin": "https://other.hf.space"}, 403),
            ({"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, 403),
        ]:
            assert httpx.post(f"{server.url}/reset", headers=headers).status_code == status, headers


def test_eval_key_and_token_make_test_split_private():
    with start_server(APPSEC_GYM_EVAL_KEY="key", APPSEC_GYM_TOKEN="token") as server:
        request = {"url": f"{server.url}/reset", "json": {"split": "test", "seed": 1}}
        assert httpx.post(**request).status_code == 401
        assert httpx.post(**request, headers={"authorization": "Bearer token"}).status_code == 200


def list_child_pids(pid):
    children_files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for children_file in children_files for child in children_file.read_text().split()]


def is_confined(pid):
    return not re.search("Max cpu time +unlimited", Path(f"/proc/{pid}/limits").read_text())


def test_episodes_survive_killed_fork_servers_and_apps():
    def replay_episode(url, seed, framework, steps):
        options = {"task_id": "repair", "seed": seed, "framework": framework}
        session_id = fetch_json(f"{url}/reset", options)["session_id"]
        for step in steps:
            body = {"session_id": session_id, "action": step["action"]}
            attempts = (httpx.post(f"{url}/step", json=body, timeout=120).json() for _ in range(20))
            response = next(response for response in attempts if response.get("code") != "ENVIRONMENT_FAULT")
            assert (response["observation"], response["reward"]) == (step["observation"], step["reward"])

    with start_server() as (url, process, _), ThreadPoolExecutor(9) as pool:
        episodes = [
            (seed, framework, fetch_solver_trajectory(url, "repair", seed=seed, framework=framework)[1])
            for seed in range(3)
            for framework in ("fastapi", "express", "django")
        ]
        futures = [pool.submit(replay_episode, url, *episode) for episode in episodes]
        killed_app_count = 0
        while killed_app_count < 8:
            assert not all(future.done() for future in futures), (
                "the episodes finished before 8 apps were killed"
            )
            time.sleep(0.1)
            # Threads and processes may exit while they are listed.
            with suppress(FileNotFoundError, ProcessLookupError):
                children = list_child_pids(process.pid)
                if app_count := sum(map(is_confined, children)):
                    for child in children:
                        os.kill(child, signal.SIGKILL)
                    killed_app_count += app_count
        for future in futures:
            future.result()


@pytest.mark.skipif(len(CORES) < 2, reason="needs at least two cores")
def test_reserved_cores_restrict_only_app_affinity():
    with start_server("--reserved-cores", 1) as (url, process, _):
        fetch_solver_trajectory(url, "repair")
        assert os.sched_getaffinity(process.pid) == CORES
        fork_server_pids = list_child_pids(process.pid)
        assert fork_server_pids and all(
            os.sched_getaffinity(pid) == CORES - {min(CORES)} for pid in fork_server_pids
        )


def test_server_rejects_reserving_every_core():
    command = [BINARY, "serve", "--port", "0", "--reserved-cores", str(len(CORES))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (result.returncode, "leaves repair none" in result.stderr) == (2, True)
