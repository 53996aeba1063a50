"""Stored runs, which `appsec-gym report`, `compare`, `replay` and `view` read too."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from appsec_gym import _native
from appsec_gym.registry import JsonObject


def save_run(folder: str | os.PathLike[str], trajectories: Iterable[Mapping[str, Any]]) -> None:
    """Appends one agent's `trajectories` to the run in `folder`, and creates the run if it does not exist."""
    _native.save_run(folder, list(trajectories))


def report(folder: str | os.PathLike[str]) -> JsonObject:
    """Returns the scores and confidence intervals of the run in `folder`, overall and by group."""
    return _native.build_report(folder)


def compare(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> JsonObject:
    """Returns the paired differences, run `b` minus run `a`, on the scenarios that both scored."""
    return _native.compare_runs(a, b)
