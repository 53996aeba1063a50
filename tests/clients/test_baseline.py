"""POST /baseline, against a scripted endpoint."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from server_process import start_server

CLASSIFY_ARGUMENTS = {"severity_tier": "CRITICAL", "cvss_score_estimate": 10}
TOOL_CALLS = [("classify", CLASSIFY_ARGUMENTS), ("close_report", {})]
EASY_TASK_BODY = {"tasks": ["task_classify_severity"]}


class ScriptedModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.request_received.set()
        self.server.response_allowed.wait()
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in TOOL_CALLS
        ]
        body = json.dumps({"choices": [{"message": {"role": "assistant", "tool_calls": calls}}]}).encode()
        self.send_response(401 if request["model"] == "unauthorized" else 200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModelHandler) as endpoint:
        endpoint.request_received, endpoint.response_allowed = threading.Event(), threading.Event()
        endpoint.response_allowed.set()
        endpoint.variables = {
            "API_BASE_URL": f"http://127.0.0.1:{endpoint.server_port}/v1",
            "MODEL_NAME": "scripted",
            "APPSEC_GYM_TOKEN": "token",
        }
        threading.Thread(target=endpoint.serve_forever, args=(0.05,)).start()
        yield endpoint
        endpoint.response_allowed.set()
        endpoint.shutdown()


def post_baseline(url, body, **headers):
    return httpx.post(f"{url}/baseline", json=body, headers=headers, timeout=60)


def test_baseline_scores_classic_tasks(model):
    with start_server(**model.variables) as server:
        response = post_baseline(server.url, {}).json()
    assert response["model"] == "scripted"
    assert list(response["scores"]) == [
        "task_classify_severity",
        "task_mixed_applicability",
        "task_full_triage",
    ]
    assert response["scores"]["task_classify_severity"] > 0.5
    assert response["average"] == pytest.approx(sum(response["scores"].values()) / 3)


def test_baseline_returns_error_status_instead_of_score(url, model):
    assert post_baseline(url, {}).status_code == 503
    with start_server(**model.variables) as server:
        assert post_baseline(server.url, {"tasks": ["nope"]}).status_code == 400
        assert post_baseline(server.url, {"base_url": model.variables["API_BASE_URL"]}).status_code == 422
        assert not model.request_received.is_set()
        assert post_baseline(server.url, {"model": "unauthorized"}).status_code == 502


def test_baseline_rejects_concurrent_job(model):
    model.response_allowed.clear()
    with start_server(**model.variables) as server, ThreadPoolExecutor() as pool:
        first = pool.submit(post_baseline, server.url, EASY_TASK_BODY)
        assert model.request_received.wait(30)
        second = post_baseline(server.url, EASY_TASK_BODY)
        model.response_allowed.set()
        assert (first.result().status_code, second.status_code) == (200, 409)


@pytest.mark.parametrize(
    ("host", "headers"), [("0.0.0.0", {}), ("127.0.0.1", {"x-forwarded-for": "10.0.0.7"})]
)
def test_baseline_requires_token_from_remote_client(model, host, headers):
    with start_server("--host", host, **model.variables) as server:
        assert post_baseline(server.url, EASY_TASK_BODY, **headers).status_code == 401
        assert not model.request_received.is_set()
        assert (
            post_baseline(server.url, EASY_TASK_BODY, **headers, authorization="Bearer token").status_code
            == 200
        )
