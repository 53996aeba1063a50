"""A server process, a mock model, a fault-injecting proxy, and the solver's trajectories."""

import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import appsec_gym

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "appsec_gym"]
TASKS = [task["task_id"] for task in appsec_gym.tasks() if task["kind"] == "generated"]


@functools.cache
def get_trajectory(task, seed=1, **options):
    return appsec_gym.play(task, seed=seed, **options)


def list_actions(trajectory):
    return [entry["action"] for entry in trajectory["entries"] if "action" in entry]


def list_steps(trajectory):
    return [{key: entry[key] for key in ("observation", "reward", "done")} for entry in trajectory["entries"]]


def step_to_dict(step):
    return {"observation": step.observation, "reward": step.reward, "done": step.done}


def compute_score(task, actions, **options):
    env = appsec_gym.make(task)
    env.reset(**options)
    for action in actions:
        env.step(action)
    return env.finish().observation["score"]


class ServerProcess:
    """`appsec-gym serve` on a free loopback port, run through the wheel's own command."""

    def __init__(self, *flags, port=0, **variables):
        command = [*COMMAND, "serve", "--port", str(port), *flags]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | variables
        )
        for line in self.process.stdout:
            if url_match := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                self.url, self.port = url_match[0], int(url_match[1])
                threading.Thread(target=self.process.stdout.read, daemon=True).start()
                return
        raise RuntimeError("`appsec-gym serve` exited without printing its URL")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class MockModelServer(ThreadingHTTPServer):
    """A mock chat endpoint. It replays the trajectory whose briefing matches, or makes no tool call."""

    def __init__(self, trajectories=(), on_request=None):
        super().__init__(("127.0.0.1", 0), _ChatHandler)
        self.scripts = {
            trajectory["entries"][0]["observation"]["text"]: list_actions(trajectory)
            for trajectory in trajectories
        }
        self.on_request, self.requests = on_request, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignores errors, because tests kill clients during a request."""

    def build_message(self, request):
        self.requests.append(request)
        if self.on_request:
            self.on_request(self)
        prompt = next(message["content"] for message in request["messages"] if message["role"] == "user")
        script = next((actions for briefing, actions in self.scripts.items() if briefing in prompt), [])
        turn_index = sum(message["role"] == "assistant" for message in request["messages"])
        if turn_index >= len(script):
            return {"role": "assistant", "content": "Done."}
        function = {
            "name": script[turn_index]["tool_name"],
            "arguments": json.dumps(script[turn_index]["arguments"]),
        }
        call = {"index": 0, "id": f"call_{turn_index}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}


class _ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.build_message(request)
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        response = {"id": "reply", "created": 0, "model": "scripted", "usage": usage}
        body = json.dumps(
            {**response, "object": "chat.completion", "choices": [{**choice, "message": message}]}
        )
        if request.get("stream"):
            chunk = {**response, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
            body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class FaultInjectingProxy:
    """A WebSocket proxy that responds to the first `error_count` steps with ENVIRONMENT_FAULT."""

    def __init__(self, url, error_count=0, before_finish=lambda: None, ssl=None):
        from websockets.sync.server import serve

        self.upstream, self.error_count, self.before_finish = (
            url.replace("http", "ws"),
            error_count,
            before_finish,
        )
        self.server = serve(self.relay_frames, "127.0.0.1", 0, ssl=ssl, close_timeout=0.1)
        self.url = f"http://127.0.0.1:{self.server.socket.getsockname()[1]}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()

    def relay_frames(self, client):
        from websockets.exceptions import ConnectionClosed
        from websockets.sync.client import connect

        error_frame = json.dumps(
            {"type": "error", "data": {"code": "ENVIRONMENT_FAULT", "message": "injected error"}}
        )
        with contextlib.suppress(ConnectionClosed), connect(f"{self.upstream}/ws", proxy=None) as server:
            for frame in client:
                frame_type = json.loads(frame)["type"]
                if frame_type == "finish":
                    self.before_finish()
                if frame_type.startswith("step") and self.error_count > 0:
                    self.error_count -= 1
                    client.send(error_frame)
                else:
                    server.send(frame)
                    client.send(server.recv())
