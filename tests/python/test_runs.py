import subprocess
import sys

import pytest

import appsec_gym


def generate_trajectories(agent):
    return [appsec_gym.play("triage", agent=agent, seed=seed) for seed in range(3)]


def test_saved_run_supports_read_report_and_compare(tmp_path):
    for agent in ("no-op", "solver"):
        appsec_gym.save_run(tmp_path / agent, generate_trajectories(agent))
    assert appsec_gym.read_trajectories(tmp_path / "solver") == generate_trajectories("solver")
    assert appsec_gym.report(tmp_path / "no-op")["episodes"] == 3
    assert appsec_gym.compare(tmp_path / "no-op", tmp_path / "solver")["success"]["difference"] == 1


def test_save_run_rejects_mixed_agents(tmp_path):
    with pytest.raises(appsec_gym.InvalidRequestError, match="same agent"):
        appsec_gym.save_run(tmp_path, generate_trajectories("no-op") + generate_trajectories("solver"))


@pytest.mark.linux
@pytest.mark.parametrize(
    "statement",
    [
        "appsec_gym.evaluate(episodes=50, out='run')",
        "appsec_gym.save_run('run', [appsec_gym.play(seed=1)] * 50)",
    ],
)
def test_write_failure_raises_os_error(statement, tmp_path):
    program = f"""
import resource
import appsec_gym
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try:
    {statement}
except OSError as error:
    print(isinstance(error, appsec_gym.AppsecGymError), error)"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.startswith("False cannot store the run") and "File too large" in output
