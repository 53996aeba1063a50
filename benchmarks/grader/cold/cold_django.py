import json
import os
from pathlib import Path

import django
from django.test import Client


def test_requests() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    django.setup()
    client = Client(headers={"host": "localhost"})
    for request, expected_status in json.loads(Path("requests.json").read_text()):
        method, target, body = request["method"], request["target"], request["body"]
        response = client.generic(method, target, body, "application/json", headers=dict(request["headers"]))
        assert response.status_code == expected_status, request


if __name__ == "__main__":
    test_requests()
