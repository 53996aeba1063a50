"""Runs the Dockerfile's instructions outside a container, with the host's interpreters and built binary.

The server runs in its own namespaces, where the only network is loopback, and the root, the install
and the temporary directories are read-only.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PREFIX = "/opt/appsec-gym"
# An unprivileged user cannot access interpreters under root's home.
SYSTEM_PATH = os.environ.get("IMAGE_PATH", "/usr/local/bin:/usr/bin:/bin")
READ_ONLY_MOUNT_SCRIPT = """
for directory in / "$0" /tmp /var/tmp /dev/shm; do
  mount --rbind "$directory" "$directory" && mount -o remount,bind,ro "$directory"
done
exec "$@"
"""
# SIOCSIFFLAGS with IFF_UP.
ENABLE_LOOPBACK_SCRIPT = (
    "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)

STORED_PLANS = ["audit.json", "repair.json", "triage.json"]
SOLVER_PLANS = [f"solver on {name}" for name in ["triage", "audit", "fastapi", "express", "django"]]
EXPECTED_RESULTS = {
    name: {"failures": [], "invalid_actions": [], "success": name in SOLVER_PLANS}
    for name in STORED_PLANS + SOLVER_PLANS
}


def can_create_namespaces():
    return os.geteuid() == 0 and shutil.which("unshare") and subprocess.call(["unshare", "-mn", "true"]) == 0


pytestmark = pytest.mark.skipif(
    not can_create_namespaces(), reason="needs root, to create namespaces and change user"
)


class SimulatedImage:
    def __init__(self, dockerfile, prefix):
        self.prefix = prefix
        self.text = dockerfile.replace(PREFIX, str(prefix)).replace(":$PATH\n", f":{SYSTEM_PATH}\n")
        self.variables = dict(line.split("=", 1) for line in self.find_arguments("ENV"))

    def find_arguments(self, instruction):
        return re.findall(rf"^{instruction} (.*)", self.text, re.MULTILINE)

    def run_install_stage(self):
        (self.prefix / "bin").mkdir()
        shutil.copy(os.environ["APPSEC_GYM_BIN"], self.prefix / "bin/appsec-gym")
        [command] = [command for command in self.find_arguments("RUN") if "appsec-gym setup" in command]
        subprocess.run(command, shell=True, check=True, env=os.environ | self.variables)

    @contextmanager
    def start_server(self, user, **variables):
        """Yields the command prefix that enters the server's network namespace, and the server's PID."""
        uid, gid = user.split(":")
        command = [
            *["unshare", "--mount", "--net", "sh", "-ec", READ_ONLY_MOUNT_SCRIPT, self.prefix],
            *["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs"],
            *json.loads(*self.find_arguments("ENTRYPOINT")),
            *json.loads(*self.find_arguments("CMD")),
        ]
        with subprocess.Popen(
            command, env=self.variables | variables, cwd="/", stdout=subprocess.PIPE
        ) as server:
            try:
                assert server.stdout.readline().startswith(b"Listening on http://0.0.0.0:")
                nsenter_prefix = ["nsenter", "--net", "--target", str(server.pid)]
                subprocess.run([*nsenter_prefix, sys.executable, "-c", ENABLE_LOOPBACK_SCRIPT], check=True)
                yield nsenter_prefix, server.pid
            finally:
                server.terminate()
        assert server.returncode == 0


def run_episode_checks(nsenter_prefix, staged_directory, port):
    script = Path(__file__).with_name("episode_checks.py")
    return json.loads(
        subprocess.check_output(
            [*nsenter_prefix, sys.executable, script, staged_directory, f"http://127.0.0.1:{port}"]
        )
    )


@pytest.fixture(scope="module")
def image(staged_directory):
    # Pytest's own temporary directories are not readable by other users.
    with tempfile.TemporaryDirectory() as prefix:
        image = SimulatedImage((staged_directory / "Dockerfile").read_text(), Path(prefix))
        image.run_install_stage()
        yield image


def test_image_passes_episode_checks_with_read_only_root(image, staged_directory):
    with image.start_server(*image.find_arguments("USER")) as (nsenter_prefix, pid):
        process = Path("/proc", str(pid))
        assert re.search(r"^Uid:\s+65532\s", (process / "status").read_text(), re.MULTILINE)
        assert re.findall(r"(\w+):", (process / "net/dev").read_text()) == ["lo"]
        for directory in ["/", "/tmp", image.prefix]:
            assert os.statvfs(f"{process}/root{directory}").f_flag & os.ST_RDONLY, directory
        assert run_episode_checks(nsenter_prefix, staged_directory, 8000) == EXPECTED_RESULTS


def test_image_supports_other_user_and_port(image, staged_directory):
    def is_healthy(port):
        probe = image.find_arguments("HEALTHCHECK CMD")[0]
        variables = image.variables | {"PORT": port}
        return (
            subprocess.call([*nsenter_prefix, "sh", "-c", probe], env=variables, stderr=subprocess.DEVNULL)
            == 0
        )

    with image.start_server("1000:1000", PORT="7860") as (nsenter_prefix, _):
        assert is_healthy("7860") and not is_healthy("8000")
        assert run_episode_checks(nsenter_prefix, staged_directory, 7860) == EXPECTED_RESULTS
