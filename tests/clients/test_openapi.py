"""Schemathesis generates valid and invalid requests from /openapi.json, and validates the responses."""

import subprocess
import sys
from pathlib import Path

import pytest
from server_process import TOKENS_BY_URL

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.mark.parametrize(("prefix", "example_count"), [("", 6), ("/audit", 3)])
def test_responses_conform_to_openapi_document(url, tmp_path, prefix, example_count):
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}{prefix}/openapi.json"),
        *("--checks", ",".join(CHECKS), "--max-examples", str(example_count), "--seed", "1"),
        *("--header", f"Authorization: Bearer {TOKENS_BY_URL[url]}"),
        # Without a configured model, it returns 503 by design.
        *("--exclude-path", "/baseline"),
    ]
    subprocess.run(command, check=True, cwd=tmp_path)
