import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def staged_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("staged") / "a space"
    subprocess.run([Path(__file__).parents[2] / "scripts/stage", directory], check=True)
    return directory
