import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_module_cycles.py"
CRATE_ROOT = "mod first; mod second; pub use first::First; pub use second::Second;"


def check_crate(directory, second_source):
    """Checks a crate in which first.rs imports second.rs, whose content ends with `second_source`."""
    sources = {
        "lib.rs": CRATE_ROOT,
        "first.rs": "use crate::second::Second; pub struct First(Second);",
        "second.rs": f"pub struct Second;\n{second_source}",
    }
    (directory / "src").mkdir()
    for name, source in sources.items():
        (directory / "src" / name).write_text(source)
    return subprocess.run([sys.executable, SCRIPT, directory], capture_output=True, text=True)


@pytest.mark.parametrize(
    "second_source",
    [
        pytest.param("use crate::first::First;", id="import"),
        pytest.param("use crate::First;", id="re-export"),
        pytest.param("fn consume(_: super::first::First) {}", id="qualified-path"),
        pytest.param("fn log() { dbg!(crate::First::new()); }", id="macro-argument"),
    ],
)
def test_checker_detects_cycle(tmp_path, second_source):
    result = check_crate(tmp_path, second_source)
    assert result.returncode == 1
    assert f"{tmp_path}/src/second.rs -> {tmp_path}/src/first.rs" in result.stderr


@pytest.mark.parametrize("second_source", ["", "#[cfg(test)]\nmod tests { use crate::First; }"])
def test_checker_accepts_acyclic_crate(tmp_path, second_source):
    result = check_crate(tmp_path, second_source)
    assert (result.returncode, result.stderr) == (0, "")
