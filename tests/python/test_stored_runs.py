"""Runs that released versions wrote must open completely."""

import json
from pathlib import Path

import pytest

import appsec_gym

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("name", "scored_count"), [("eval-model", 1), ("eval-solver", 6), ("serve-record", 3)]
)
def test_read_trajectories_returns_every_stored_line(name, scored_count):
    path = FIXTURES / name / "trajectories.jsonl"
    trajectories = appsec_gym.read_trajectories(FIXTURES / name)
    lines = []
    for trajectory in trajectories:
        lines.append({"episode": trajectory["header"]})
        lines.extend({"step": entry} for entry in trajectory["entries"])
        lines.append({"outcome": trajectory["outcome"]})
    assert lines == [json.loads(line) for line in path.read_text().splitlines()]
    assert appsec_gym.read_trajectories(path) == trajectories
    assert appsec_gym.report(FIXTURES / name)["episodes"] == scored_count


def test_compare_pairs_stored_runs():
    assert appsec_gym.compare(FIXTURES / "eval-model", FIXTURES / "eval-solver")["score"]["difference"] == 1
