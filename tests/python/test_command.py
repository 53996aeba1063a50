"""Tests the installed wheel's command and its dependencies."""

import importlib.metadata
import json
import signal
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import appsec_gym
from helpers import MockModelServer, ServerProcess

SCRIPT_PATH = Path(sysconfig.get_path("scripts"), "appsec-gym")


def test_command_forwards_output_and_exit_code():
    version = subprocess.run([SCRIPT_PATH, "--version"], capture_output=True, text=True, check=True)
    assert version.stdout.split() == ["appsec-gym", appsec_gym.__version__]
    result = subprocess.run([SCRIPT_PATH, "eval", "--task", "tirage"], capture_output=True, text=True)
    assert result.returncode == 2 and "unknown task" in result.stderr and "Traceback" not in result.stderr


def test_sigint_stops_server_with_exit_code_zero():
    with ServerProcess() as server:
        appsec_gym.connect(server.url).reset()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0


def test_sigint_stops_eval_and_prints_report(tmp_path):
    request_received = threading.Event()
    with MockModelServer(on_request=lambda _: request_received.set()) as model:
        flags = ["--agent=llm", f"--base-url={model.url}", "--model=m", "--episodes=100000", "--format=json"]
        process = subprocess.Popen([SCRIPT_PATH, "eval", *flags], stdout=subprocess.PIPE, cwd=tmp_path)
        assert request_received.wait(60)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=60)[0])["stopped"] == {"reason": "interrupted"}


def test_sigint_terminates_command_without_signal_handler():
    process = subprocess.Popen([SCRIPT_PATH, "replay", "/dev/stdin"], stdin=subprocess.PIPE)
    # The input exceeds the pipe buffer, so `write` returns only after the native code starts reading.
    process.stdin.write(b"\n" * 2**18)
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == -signal.SIGINT


def test_package_has_no_required_dependencies():
    assert all("extra ==" in requirement for requirement in importlib.metadata.requires("appsec-gym"))
    program = """
import sys
before = set(sys.modules)
import appsec_gym.trl
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["appsec_gym"]
