"""Starts the server under test, and fetches solver trajectories from it."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple

BINARY = os.environ["APPSEC_GYM_BIN"]
SEED = 11
TOKENS_BY_URL = {}
# A developer's own endpoint and keys must not be available to /baseline.
EXCLUDED_VARIABLE_PREFIXES = (
    "API_",
    "OPENAI_",
    "HF_TOKEN",
    "MODEL_NAME",
    "PORT",
    "SPACE_HOST",
    "APPSEC_GYM_EVAL_KEY",
    "APPSEC_GYM_TOKEN",
    "APPSEC_GYM_PUBLIC_SOLUTIONS",
)


class ServerProcess(NamedTuple):
    url: str
    process: subprocess.Popen
    token: str


@contextmanager
def start_server(*flags, preexec_fn=None, **variables):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_VARIABLE_PREFIXES)
    }
    with subprocess.Popen(
        [BINARY, "serve", *map(str, flags)],
        env={**inherited, "PORT": "0", **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if preexec_fn else None,
        text=True,
        preexec_fn=preexec_fn,
    ) as process:
        try:
            port = int(process.stdout.readline().rsplit(":", 1)[1])
            token = process.stdout.readline().strip().partition("?token=")[2]
            url = f"http://127.0.0.1:{port}"
            TOKENS_BY_URL[url] = token or variables["APPSEC_GYM_TOKEN"]
            yield ServerProcess(url, process, TOKENS_BY_URL[url])
        finally:
            process.terminate()


def fetch_json(url, body=None, headers=None):
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers or {})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def build_operator_headers(url):
    return {"authorization": f"Bearer {TOKENS_BY_URL[url]}"}


def list_tasks():
    """Returns the server's task listing."""
    with start_server() as server:
        return fetch_json(f"{server.url}/tasks")


TASKS = [(task["environment"], task["task_id"]) for task in list_tasks()]
ENVIRONMENTS = sorted({environment for environment, _ in TASKS})


def fetch_solver_trajectory(url, task_id, **options):
    """Returns the solver's reset entry and its steps (`action`, `observation`, `reward`, `done`)."""
    body = {"task_id": task_id, "seed": SEED, **options}
    trajectory = fetch_json(f"{url}/playback", body, build_operator_headers(url))["trajectory"]
    assert trajectory["outcome"]["success"]
    reset_entry, *steps = trajectory["entries"]
    return reset_entry, steps
