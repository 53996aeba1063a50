"""Makes the clock and random sources deterministic, and makes network and process calls fail immediately."""

import asyncio.base_events
import ctypes
import datetime
import gc
import os
import random
import socket
import subprocess
import time
import types
import uuid
from typing import Any

START_TIME = 1_767_225_600  # 2026-01-01T00:00:00Z
entropy = random.Random(0)
elapsed_seconds = 0


def reset_state() -> None:
    global elapsed_seconds
    elapsed_seconds = 0
    entropy.seed(0)
    random.seed(1)


def advance_clock() -> None:
    global elapsed_seconds
    elapsed_seconds += 1


def now() -> float:
    return float(START_TIME + elapsed_seconds)


def set_attrs(target: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def install() -> None:
    fix_native_sources()
    seed = random.Random.seed
    set_attrs(os, urandom=entropy.randbytes, getpid=lambda: 1)
    set_attrs(random, _urandom=entropy.randbytes)
    set_attrs(random.Random, seed=lambda self, a=None, version=2: seed(self, 2 if a is None else a, version))
    # `uuid1` would open a socket or start a process to read the host's MAC address.
    set_attrs(uuid, _node=1, _generate_time_safe=None)
    # These could fail on a missing file before they make the system call that seccomp treats as an incident.
    set_attrs(socket, getaddrinfo=lambda *_, **__: socket.socket())
    set_attrs(subprocess.Popen, __init__=lambda *_, **__: os.fork())


def fix_clock() -> None:
    # The event loop keeps the real clock, or its timers would never fire.
    set_attrs(asyncio.base_events, time=types.SimpleNamespace(**vars(time)))
    gmtime, strftime = time.gmtime, time.strftime
    for name in ("time", "monotonic", "perf_counter"):
        set_attrs(time, **{name: now, f"{name}_ns": lambda: (START_TIME + elapsed_seconds) * 10**9})

    def calendar_time(seconds: float | None = None) -> time.struct_time:
        return gmtime(now() if seconds is None else seconds)

    set_attrs(time, gmtime=calendar_time, localtime=calendar_time, tzset=lambda: None)
    set_attrs(time, strftime=lambda pattern, moment=None: strftime(pattern, moment or calendar_time()))
    # A subclass would break `isinstance` for instances created in C, so the built-in types are patched.
    for date_type, name, method in (
        (datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz)),
        (datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(now())),
        (datetime.date, "today", lambda cls: cls.fromtimestamp(now())),
    ):
        gc.get_referents(vars(date_type))[0][name] = classmethod(method)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(date_type))


def fix_native_sources() -> None:
    """Replaces the clock, and the other functions that read a time, entropy or an id in native code."""
    # Importing these at the top would change agent-visible line numbers.
    import logging
    import threading

    fix_clock()
    asctime, ctime = time.asctime, time.ctime
    set_attrs(time, asctime=lambda moment=None: asctime(moment or time.gmtime()))
    set_attrs(time, ctime=lambda seconds=None: ctime(now() if seconds is None else seconds))
    set_attrs(time, clock_gettime=lambda _: now(), clock_gettime_ns=lambda _: time.time_ns())
    for name in ("process_time", "thread_time"):
        set_attrs(time, **{name: lambda: now() - START_TIME, f"{name}_ns": lambda: elapsed_seconds * 10**9})
    set_attrs(os, times=lambda: os.times_result((now() - START_TIME, 0.0, 0.0, 0.0, now())))
    set_attrs(os, getrandom=lambda size, flags=0: entropy.randbytes(size))
    # `random.seed` is a method that was bound before `Random.seed` was patched.
    seed = random.seed
    set_attrs(random, seed=lambda a=None, version=2: seed(2 if a is None else a, version))
    set_attrs(threading, get_native_id=lambda: 1)
    set_attrs(threading.main_thread(), _native_id=1)
    # The origin of `relativeCreated` is in nanoseconds since Python 3.13.
    set_attrs(logging, _startTime=time.time_ns() if isinstance(vars(logging)["_startTime"], int) else now())
