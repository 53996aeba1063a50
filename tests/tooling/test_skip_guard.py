"""Runs the skip guard on small pytest and Cargo projects."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXPECTED_SKIPS = """
skips = [
    { test = "tests/test_sample.py::test_listed", reason = "listed reason" },
    { test = "*public_data::*", reason = "needs APPSEC_GYM_TEST_DATA" },
]
"""
PUBLIC_DATA_TEST = 'mod public_data { #[test] #[ignore] fn reads_feed() { panic!("the test ran") } }'


@pytest.fixture
def project(tmp_path):
    (tmp_path / "tests").mkdir()
    for name in ["conftest.py", "expected_skips.py"]:
        shutil.copy(ROOT / "tests" / name, tmp_path / "tests")
    (tmp_path / "tests/expected-skips.toml").write_text(EXPECTED_SKIPS)
    return tmp_path


def run_command(project, command, **variables):
    variables = os.environ | {"CI": "true", "APPSEC_GYM_TEST_DATA": ""} | variables
    return subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)


def run_pytest(project, source, **variables):
    (project / "tests/test_passing.py").write_text("def test_passes(): pass")
    (project / "tests/test_sample.py").write_text(f"import pytest\n{source}")
    return run_command(project, [sys.executable, "-m", "pytest", "--rootdir", ".", "tests"], **variables)


def run_rust_suite(project, source, **variables):
    manifest = 'package = { name = "sample", edition = "2024" }\nlib.path = "lib.rs"\n[workspace]\n'
    (project / "Cargo.toml").write_text(manifest)
    (project / "lib.rs").write_text(source)
    subprocess.run(["cargo", "generate-lockfile", "--quiet"], cwd=project, check=True)
    return run_command(project, ["bash", "-euo", "pipefail", ROOT / "scripts/suites/rust.sh"], **variables)


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("def test_unlisted(): pytest.skip('listed reason')", id="unlisted-test"),
        pytest.param("def test_listed(): pytest.skip('other reason')", id="unlisted-reason"),
        pytest.param("@pytest.mark.skip\ndef test_marked(): pass", id="marker"),
        pytest.param("pytest.importorskip('missing_module')", id="module"),
        pytest.param("def test_broken(): pytest.xfail('broken')", id="xfail"),
    ],
)
def test_unexpected_pytest_skip_fails_only_in_ci(project, source):
    result = run_pytest(project, source)
    assert result.returncode == 1
    assert "error: `tests/test_sample.py" in result.stdout
    assert run_pytest(project, source, CI="").returncode == 0


def test_expected_pytest_skip_passes_in_ci(project):
    assert run_pytest(project, "def test_listed(): pytest.skip('listed reason')").returncode == 0


def test_unexpected_rust_skip_fails_only_in_ci(project):
    source = "#[test] #[ignore] fn unlisted() {}"
    result = run_rust_suite(project, source)
    assert result.returncode == 1
    assert "error: `unlisted` was skipped" in result.stderr
    assert run_rust_suite(project, source, CI="").returncode == 0


def test_rust_test_is_skipped_without_its_precondition(project):
    result = run_rust_suite(project, PUBLIC_DATA_TEST)
    assert result.returncode == 0
    assert "SKIPPED public_data::reads_feed: needs APPSEC_GYM_TEST_DATA" in result.stdout


def test_rust_test_runs_with_its_precondition(project):
    result = run_rust_suite(project, PUBLIC_DATA_TEST, APPSEC_GYM_TEST_DATA=str(project))
    assert result.returncode != 0
    assert "the test ran" in result.stdout
