"""Compares skipped tests with expected-skips.toml. When CI=true, any skip that it does not list is a failure.

As a script, it reads one `TEST<tab>REASON` line for each skip from standard input.
"""

import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import tomllib

EXPECTED_SKIPS_PATH = Path(__file__).with_name("expected-skips.toml")


class SkippedTest(NamedTuple):
    name: str
    reason: str


def list_skip_errors(skipped_tests: Iterable[SkippedTest]) -> list[str]:
    """Returns an error message for each unexpected skip, or an empty list unless CI=true."""
    if os.environ.get("CI") != "true":
        return []
    entries = tomllib.loads(EXPECTED_SKIPS_PATH.read_text())["skips"]
    return [
        f"error: `{name}` was skipped ({reason}), and {EXPECTED_SKIPS_PATH.name} does not list it"
        for name, reason in skipped_tests
        if not any(fnmatchcase(name, entry["test"]) and reason == entry["reason"] for entry in entries)
    ]


def main() -> int:
    skipped_tests = [SkippedTest(*line.rstrip("\n").split("\t")) for line in sys.stdin]
    for name, reason in skipped_tests:
        print(f"SKIPPED {name}: {reason}", flush=True)
    errors = list_skip_errors(skipped_tests)
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
