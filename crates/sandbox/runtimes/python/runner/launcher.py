"""The fork server. It warms up a framework once, then forks one process per app. It never loads app code."""

import array
import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

CLONE_PARENT = 0x8000
PR_SET_PDEATHSIG = 1
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2

libc = ctypes.PyDLL(None)


def main() -> None:
    config = json.loads(sys.argv[2])
    call_prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    close_descriptors_from(3)
    # Apps inherit this mask, and seccomp prevents them from changing it. The kernel still delivers the signal
    # for a fault or an incident, and the host terminates processes with SIGKILL.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
    become_app = prepare_node(config) if config["framework"] == "express" else prepare_python(config)
    # CLONE_PARENT makes each app the host's own child: the host reaps it, and it outlives this server.
    arguments = (config["clone"], CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0)
    clone = partial(libc.syscall, *map(ctypes.c_long, arguments))
    control_socket = socket.socket(fileno=os.dup(0))
    gc.collect()
    gc.freeze()
    control_socket.sendall(config["ready"].encode())
    while descriptors := socket.recv_fds(control_socket, 1, 3)[1]:
        pid = clone()
        if pid == 0:
            try:
                remap_descriptors(*descriptors)
                become_app()
            except BaseException as error:
                os.write(2, repr(error).encode())
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)
        control_socket.sendall(pid.to_bytes(4, "little", signed=True))


def call_prctl(option: int, value: int, address: int = 0) -> None:
    if libc.prctl(option, *map(ctypes.c_ulong, (value, address, 0, 0))):
        raise OSError(f"`prctl` failed for option {option} with value {value}")


def remap_descriptors(channel: int, *confinement_descriptors: int) -> None:
    """Moves `channel` to 0 and 2 and `confinement_descriptors` to 3 and above, and closes higher ones."""
    os.dup2(channel, 0)
    os.dup2(channel, 2)
    for target, descriptor in enumerate(confinement_descriptors, 3):
        os.dup2(descriptor, target)
    close_descriptors_from(3 + len(confinement_descriptors))


def close_descriptors_from(first_descriptor: int) -> None:
    # Some Python builds call `close` on every number in the range, so it ends at the highest open one.
    os.closerange(first_descriptor, max(map(int, os.listdir("/proc/self/fd"))) + 1)


def prepare_node(config: dict[str, Any]) -> Callable[[], None]:
    instructions = array.array("Q", config["boot_filter"])
    program = array.array("Q", reversed(instructions.buffer_info()))
    call_prctl(PR_SET_NO_NEW_PRIVS, 1)
    call_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program.buffer_info()[0])
    return partial(os.execv, config["node"], [config["node"], config["boot"], sys.argv[2]])


def prepare_python(config: dict[str, Any]) -> Callable[[], None]:
    from . import determinism, library, serving

    sys.path.append(config["packages"])
    os.environ.clear()
    determinism.install()
    # Portable builds of Python lack `os.memfd_create`.
    library.install_finder(config["imports"], libc.syscall(config["memfd_create"], b"library", 0))
    adapter = importlib.import_module(f".{config['framework']}_adapter", __package__)
    serving.warm_up_adapter(adapter, config["imports"])

    def become_app() -> None:
        ctypes.CDLL(config["seal"])
        os.write(0, config["ready"].encode())
        serving.serve(adapter, config["imports"])

    return become_app
