"""The app's side of the protocol: receives one frame with the sources, then batches of requests."""

import gc
import io
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, Protocol

from . import determinism
from .project import Project, format_traceback

Headers = list[tuple[str, str]]
Handler = Callable[[str, str, Headers, bytes], tuple[int, Headers, bytes]]

HOST_DETAILS = re.compile("|".join([*(re.escape(f"{path}/") for path in sys.path), " at 0x[0-9a-f]{6,}"]))
encode_json = json.JSONEncoder(separators=(",", ":")).encode
decode_json = json.JSONDecoder().decode
log_buffer = io.BytesIO()


class FrameworkAdapter(Protocol):
    WARM_UP_PROJECT: dict[str, str]

    def load(self) -> Handler: ...
    def unload_app(self) -> None: ...


def take_logs() -> str:
    if not log_buffer.tell():
        return ""
    text = log_buffer.getvalue().decode(errors="replace")
    log_buffer.seek(0)
    log_buffer.truncate()
    return HOST_DETAILS.sub("", text)


def send_frame(message: dict[str, Any]) -> None:
    payload = encode_json(message).encode()
    frame = len(payload).to_bytes(4, "little") + payload
    while frame:
        frame = frame[os.write(0, frame) :]


def receive_frame(channel: BinaryIO) -> Any:
    return decode_json(channel.read(int.from_bytes(channel.read(4), "little")).decode())


def answer(handler: Handler, request: dict[str, Any]) -> dict[str, Any]:
    status, headers, body = handler(
        request["method"], request["target"], request["headers"], request["body"].encode()
    )
    determinism.advance_clock()
    text = "" if request["method"] == "HEAD" else body.decode(errors="replace")
    return {"status": status, "headers": headers, "body": text, "logs": take_logs()}


def warm_up_adapter(adapter: FrameworkAdapter, imports: list[str]) -> None:
    """Runs a small app, so that lazy imports and cache initialisation happen once, before any fork."""
    sys.stdout = io.TextIOWrapper(log_buffer, encoding="utf-8", errors="backslashreplace", write_through=True)
    stderr, sys.stderr = sys.stderr, sys.stdout
    try:
        # The interpreter specialises code only after several calls.
        for _ in range(8):
            project = Project(adapter.WARM_UP_PROJECT, imports)
            project.install_hooks()
            handler = adapter.load()
            for method in ("GET", "POST", "PATCH", "DELETE"):
                for target in ("/items/1?q=a", "/items/2", "/items/3", "/items/x", "/missing"):
                    headers = [("host", "localhost"), ("authorization", "Bearer t"), ("content-length", "12")]
                    headers.append(("content-type", "application/json"))
                    request = {"method": method, "target": target, "headers": headers, "body": '{"name":"a"}'}
                    encode_json(answer(handler, decode_json(encode_json(request))))
            adapter.unload_app()
            project.remove_hooks()
    except BaseException:
        sys.stderr = stderr
        raise
    take_logs()
    determinism.reset_state()


def serve(adapter: FrameworkAdapter, imports: list[str]) -> None:
    # A grading run is too short to benefit from garbage collection.
    gc.set_threshold(200_000)
    channel = io.BufferedReader(io.FileIO(0, closefd=False))
    Project(receive_frame(channel), imports).install_hooks()
    error_tag = "load_error"
    try:
        handler = adapter.load()
        send_frame({"loaded": take_logs()})
        error_tag = "uncaught"
        while True:
            for request in receive_frame(channel):
                send_frame({"reply": answer(handler, request)})
    except BaseException as error:
        send_frame({error_tag: HOST_DETAILS.sub("", format_traceback(error))})
