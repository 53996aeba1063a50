import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import tomllib
import yaml
from openenv.cli._cli_utils import validate_env_structure
from openenv.cli.commands.push import DEFAULT_PUSH_IGNORE_PATTERNS, _prepare_staging_directory

ROOT = Path(__file__).parents[2]


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}


def test_staged_directory_passes_static_validation(staged_directory):
    command = [
        Path(sys.executable).with_name("openenv"),
        "validate",
        staged_directory,
        "--level",
        "static",
        "--json",
    ]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert report["verdict"] == "pass"


def test_openenv_push_includes_every_staged_file(staged_directory, tmp_path):
    validate_env_structure(staged_directory)
    _prepare_staging_directory(staged_directory, "appsec_gym", tmp_path, DEFAULT_PUSH_IGNORE_PATTERNS)
    assert list_files(tmp_path) == list_files(staged_directory)
    card = yaml.safe_load((tmp_path / "README.md").read_text().split("---")[1])
    assert card["sdk"] == "docker"
    assert f"ENV PORT={card['app_port']}\n" in (tmp_path / "Dockerfile").read_text()


def test_only_staged_dockerfile_makes_solutions_public(staged_directory):
    assert "PUBLIC_SOLUTIONS" not in (ROOT / "Dockerfile").read_text()
    assert "\nENV APPSEC_GYM_PUBLIC_SOLUTIONS=true\n" in (staged_directory / "Dockerfile").read_text()


def test_dockerfile_copies_complete_workspace(staged_directory, tmp_path):
    copies = re.findall(
        r"^COPY (?!--from)(.*) \S+$", (staged_directory / "Dockerfile").read_text(), re.MULTILINE
    )
    sources = " ".join(copies).split()
    assert {f"!{source}" for source in sources} <= set((ROOT / ".dockerignore").read_text().split())
    for source in sources:
        (shutil.copytree if (staged_directory / source).is_dir() else shutil.copy)(
            staged_directory / source, tmp_path / source
        )
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    workspace = json.loads(subprocess.check_output(command, cwd=tmp_path))
    [version] = [package["version"] for package in workspace["packages"] if package["name"] == "appsec-gym"]
    assert yaml.safe_load((staged_directory / "openenv.yaml").read_text())["version"] == version


def test_dockerfile_copies_binary_built_with_lto(staged_directory):
    dockerfile = (staged_directory / "Dockerfile").read_text()
    [profile] = re.findall(r"^RUN cargo build --profile (\S+)", dockerfile, re.MULTILINE)
    assert tomllib.loads((staged_directory / "Cargo.toml").read_text())["profile"][profile]["lto"] is True
    assert f"COPY --from=build /src/target/{profile}/appsec-gym " in dockerfile


def test_dockerfile_uses_required_rust_version(staged_directory):
    version = tomllib.loads((staged_directory / "Cargo.toml").read_text())["workspace"]["package"][
        "rust-version"
    ]
    assert (staged_directory / "Dockerfile").read_text().startswith(f"FROM rust:{version}-")


def test_stage_rejects_nonempty_directory(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    result = subprocess.run([ROOT / "scripts/stage", tmp_path], capture_output=True)
    assert result.returncode == 2 and b"not empty" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
