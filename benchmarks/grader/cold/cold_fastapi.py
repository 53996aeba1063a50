import json
from pathlib import Path

from app.main import app
from fastapi.testclient import TestClient


def test_requests() -> None:
    with TestClient(app, base_url="http://localhost", follow_redirects=False) as client:
        for request, expected_status in json.loads(Path("requests.json").read_text()):
            headers = [("content-type", "application/json"), *request["headers"]]
            response = client.request(
                request["method"], request["target"], headers=headers, content=request["body"]
            )
            assert response.status_code == expected_status, request


if __name__ == "__main__":
    test_requests()
