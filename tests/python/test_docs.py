"""Runs each Python block of the README and the docs that uses the package or a server.

Port 8000 is replaced with a test server, port 8080 with a mock model, and a model name with a tiny model.
"""

import contextlib
import os
import re

import pytest

from helpers import ROOT, MockModelServer

SERVER_PATTERN, MODEL_PATTERN = r"(127\.0\.0\.1|localhost):8000", r"(127\.0\.0\.1|localhost):8080"
HUB_MODEL_PATTERN = r"(?<=[\"'])(Qwen|HuggingFaceTB)/[\w.-]+"


def list_examples():
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]):
        text = page.read_text()
        for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text):
            if "appsec_gym" in block[1] or re.search(SERVER_PATTERN, block[1]):
                line = text.count("\n", 0, block.start(1))
                marks = [pytest.mark.trl] if re.search(r"\btrl\b", block[1]) else []
                yield pytest.param("\n" * line + block[1], page, id=f"{page.name}:{line + 1}", marks=marks)


def patch_training_configs(monkeypatch):
    import trl

    from tiny_model import CPU_TRAINING_ARGUMENTS, build_tiny_model, build_tiny_tokenizer

    for component in (build_tiny_tokenizer(), build_tiny_model(build_tiny_tokenizer())):
        component.save_pretrained("tiny")
    common_overrides = {**CPU_TRAINING_ARGUMENTS, "max_steps": 1, "per_device_train_batch_size": 2}
    for name, overrides in [
        ("SFTConfig", {}),
        ("GRPOConfig", {"num_generations": 2, "max_completion_length": 8}),
    ]:

        def build_config(*arguments, config_class=getattr(trl, name), overrides=overrides, **keywords):  # noqa: B008
            return config_class(*arguments, **{**keywords, **common_overrides, **overrides})

        monkeypatch.setattr(trl, name, build_config)


@pytest.mark.parametrize(("code", "page"), [*list_examples()])
def test_documentation_example_runs(code, page, url, tmp_path, monkeypatch, request):
    assert not re.search(rf"://(?!{SERVER_PATTERN}|{MODEL_PATTERN})", code), (
        "an example may use only ports 8000 and 8080"
    )
    monkeypatch.chdir(tmp_path)
    for name in [*os.environ]:
        if name.endswith(("API_KEY", "HF_TOKEN", "BASE_URL")):
            monkeypatch.delenv(name)
    if request.node.get_closest_marker("trl"):
        patch_training_configs(monkeypatch)
    with MockModelServer() as model, contextlib.ExitStack() as cleanup:
        if re.search(r"\bray\b", code):
            import ray

            cleanup.callback(ray.shutdown)
            request.getfixturevalue("cluster")
        monkeypatch.setenv("API_BASE_URL", model.url)
        monkeypatch.setenv("MODEL_NAME", "scripted")
        replacements = {
            SERVER_PATTERN: url.removeprefix("http://"),
            MODEL_PATTERN: f"127.0.0.1:{model.server_port}",
            HUB_MODEL_PATTERN: "tiny",
        }
        for pattern, replacement in replacements.items():
            code = re.sub(pattern, replacement, code)
        exec(compile(code, str(page), "exec"), {"__name__": "__main__"})
