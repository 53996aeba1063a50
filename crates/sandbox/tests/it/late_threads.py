"""Wraps Node to simulate a loaded host, where a new thread is scheduled only once the main thread blocks.

The test links `node` into this file's directory, and reads from `late_thread_count` the number of threads
that first ran after confinement.
"""

import ctypes
import json
import os
import subprocess
import sys
import time
from pathlib import Path

PTRACE_CONT, PTRACE_DETACH, PTRACE_SEIZE, PTRACE_O_TRACECLONE = 7, 17, 0x4206, 8
PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, -1
WAIT_FOR_THREADS = 0x40000000

script_directory = Path(__file__).parent
node = str((script_directory / "node").resolve())
libc = ctypes.CDLL(None)


def call_ptrace(request, thread, data=0):
    return libc.ptrace(*map(ctypes.c_long, (request, thread, 0, data)))


def read_status_field(pid, name):
    return Path(f"/proc/{pid}/status").read_text().split(f"\n{name}:")[1].split()[0]


def suspend_new_threads(main_pid):
    suspended, sleep_samples = [], 0
    filter_count = read_status_field(main_pid, "Seccomp_filters")
    while read_status_field(main_pid, "Seccomp_filters") == filter_count:
        stopped, _ = os.waitpid(-1, os.WNOHANG | WAIT_FOR_THREADS)
        if stopped == main_pid:
            call_ptrace(PTRACE_CONT, main_pid)
        elif stopped:
            suspended.append(stopped)
        time.sleep(0.002)
        other_threads = set(map(int, os.listdir(f"/proc/{main_pid}/task"))) - set(suspended)
        sleep_samples = (
            sleep_samples + 1
            if all(read_status_field(thread, "State") == "S" for thread in other_threads)
            else 0
        )
        if (
            suspended
            and sleep_samples > 10
            and read_status_field(main_pid, "Seccomp_filters") == filter_count
        ):
            call_ptrace(PTRACE_DETACH, suspended.pop())
            sleep_samples = 0
    (script_directory / "late_thread_count").write_text(str(len(suspended)))


if sys.argv[1] == "-p":
    interpreter = json.loads(subprocess.check_output([node, *sys.argv[1:]]))
    print(json.dumps({**interpreter, "path": __file__}))
    sys.exit()
if sys.argv[1].endswith("boot.js"):
    libc.prctl(PR_SET_PTRACER, ctypes.c_long(PR_SET_PTRACER_ANY))
    main_pid, (read_end, write_end) = os.getpid(), os.pipe()
    if os.fork() == 0:
        call_ptrace(PTRACE_SEIZE, main_pid, PTRACE_O_TRACECLONE)
        os.closerange(0, write_end + 1)
        try:
            suspend_new_threads(main_pid)
        finally:
            # The tracer's exit resumes the remaining threads.
            os._exit(0)
    os.close(write_end)
    os.read(read_end, 1)
os.execv(node, [node, *sys.argv[1:]])
