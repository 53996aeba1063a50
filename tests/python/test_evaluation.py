import json
import os
import re
import signal
import subprocess
import sys

import pytest

import appsec_gym
from helpers import COMMAND, ROOT, MockModelServer, get_trajectory, list_actions


def test_evaluate_report_matches_eval_command():
    flags = ["--task=triage,audit", "--difficulty=0,1", "--agent=random", "--episodes=3", "--seed=7"]
    output = subprocess.check_output([*COMMAND, "eval", *flags, "--format=json"])
    report = appsec_gym.evaluate(["triage", "audit"], difficulty=[0, 1], agent="random", episodes=3, seed=7)
    assert report == json.loads(output) and report["episodes"] == 12


def test_evaluate_accepts_task_id_and_rejects_cli_only_flags():
    assert [*appsec_gym.evaluate(task_id="audit", episodes=1)["by"]["task"]] == ["audit"]
    with pytest.raises(appsec_gym.InvalidRequestError, match="not both"):
        appsec_gym.evaluate("triage", task_id="audit")
    with pytest.raises(appsec_gym.InvalidRequestError, match="baselines=False"):
        appsec_gym.evaluate(no_baselines=True)


def test_model_run_is_stored_resumed_and_exported(tmp_path):
    trajectories = []
    with MockModelServer([get_trajectory("triage", 0), get_trajectory("triage", 2)]) as model:
        keywords = {
            "model": "scripted",
            "base_url": model.url,
            "out": tmp_path / "run",
            "on_episode": trajectories.append,
        }
        appsec_gym.evaluate(episodes=2, **keywords)
        report = appsec_gym.evaluate(episodes=4, **keywords)
    assert (report["episodes"], report["success_rate"]) == (4, 0.5)
    assert {baseline["role"] for baseline in report["baselines"]} == {"solver", "best_blind"}
    assert sorted(trajectory["header"]["options"]["seed"] for trajectory in trajectories) == [0, 1, 2, 3]

    assert appsec_gym.export_sft(tmp_path / "all.jsonl", tmp_path / "run", min_score=0) == 4
    assert appsec_gym.export_sft(tmp_path / "sft.jsonl", tmp_path / "run") == 2
    exported = [*map(json.loads, (tmp_path / "sft.jsonl").read_text().splitlines())]
    assert all(appsec_gym.to_chat(get_trajectory("triage", seed)) in exported for seed in (0, 2))


def test_export_omits_invalid_actions_and_is_atomic(tmp_path):
    script = iter([{"tool_name": "nothing"}, *list_actions(get_trajectory("triage"))])
    [trajectory] = appsec_gym.collect(lambda *_: next(script), [{"task": "triage", "seed": 1}])
    assert trajectory["outcome"]["mistakes"] == 1 and appsec_gym.to_chat(trajectory) == appsec_gym.to_chat(
        get_trajectory("triage")
    )

    (tmp_path / "sft.jsonl").write_text("earlier")
    with pytest.raises(appsec_gym.InvalidRequestError):
        appsec_gym.export_sft(
            tmp_path / "sft.jsonl", (appsec_gym.play(task) for task in ("triage", "tirage"))
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_sigint_stops_evaluate_and_preserves_episodes(tmp_path):
    def interrupt_once(model):
        if len(model.requests) == 10:
            signal.raise_signal(signal.SIGINT)

    with MockModelServer(on_request=interrupt_once) as model, pytest.raises(KeyboardInterrupt):
        appsec_gym.evaluate(model="m", base_url=model.url, episodes=100_000, concurrency=1, out=tmp_path)
    assert 0 < len(appsec_gym.read_trajectories(tmp_path)) < 100_000


def test_evaluate_rejects_model_setting_for_built_in_agent():
    with pytest.raises(appsec_gym.InvalidRequestError, match="`temperature` applies only to the agent `llm`"):
        appsec_gym.evaluate(agent="solver", temperature=0)


def run_inference(base_url, *flags):
    variables = {"PATH": os.environ["PATH"], "API_BASE_URL": base_url, "MODEL_NAME": "scripted"}
    command = [sys.executable, ROOT / "inference.py", *flags]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_inference_logs_episode():
    trajectory = get_trajectory("vulnerability_probe", 0)
    with MockModelServer([trajectory]) as model:
        start, *steps, end = run_inference(model.url, "--task=vulnerability_probe").stdout.splitlines()
    assert start == "[START] task=vulnerability_probe env=audit model=scripted"
    entries = trajectory["entries"][1:]
    for number, (line, entry) in enumerate(zip(steps, entries, strict=True), start=1):
        expected_suffix = f"reward={entry['reward']:.2f} done={json.dumps(entry['done'])} error=null"
        assert re.fullmatch(rf"\[STEP\] step={number} action=[^=]+ {expected_suffix}", line)
    assert " action={endpoint}+{payload_strategy} ".format(**entries[0]["action"]["arguments"]) in steps[0]
    rewards, score = ",".join(f"{entry['reward']:.2f}" for entry in entries), trajectory["outcome"]["score"]
    assert end == f"[END] success=true steps={len(entries)} score={score:.3f} rewards={rewards}"


def test_inference_runs_every_classic_task_by_default():
    with MockModelServer() as model:
        lines = run_inference(model.url, "--quiet", "--model=other").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["[START]", "[END]"] * 6 and lines[0].endswith(
        "model=other"
    )


def test_inference_escapes_model_output_in_log():
    briefing = get_trajectory("triage", 0)["entries"][0]
    forged = {"action": appsec_gym.tool_call("x\n[END] success=true\x1b[0m")}
    with MockModelServer([{"entries": [briefing, forged]}]) as model:
        log = run_inference(model.url, "--task=triage").stdout
    assert "\x1b" not in log and re.findall(r"(?m)^\[END\] success=(\w+)", log) == ["false"]


def test_inference_prints_no_score_after_endpoint_failure(url):
    result = run_inference(f"{url}/not-a-model", "--task=triage")
    assert result.returncode == 1 and "[END]" not in result.stdout and "404" in result.stderr


def test_evaluate_accepts_dataset_and_model_flags(tmp_path):
    rows = appsec_gym.build_dataset(3, ["triage", "audit"], difficulty=0, first_seed=5)
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    report = appsec_gym.evaluate(dataset=rows, agent_name="mine")
    assert report == appsec_gym.evaluate(dataset=tmp_path / "rows.jsonl", agent_name="mine")
    assert (report["agent"], report["episodes"], report["success_rate"]) == ("mine", 3, 1)
    with pytest.raises(appsec_gym.InvalidRequestError, match="not both"):
        appsec_gym.evaluate(dataset=rows, episodes=3)

    settings = {"api": "chat", "top_p": 0.5, "reasoning_effort": "low", "system_prompt": "Be brief."}
    with MockModelServer() as model:
        appsec_gym.evaluate(
            dataset=rows[:1],
            model="scripted",
            base_url=model.url,
            extra_body={"seed": 3},
            header={"X-Api-Key": "a-secret-value"},
            out=tmp_path / "run",
            **settings,
        )
    conditions = json.loads((tmp_path / "run" / "run.json").read_text())["conditions"]
    assert (
        conditions.items()
        >= {**settings, "extra_body": {"seed": 3}, "header": {"x-api-key": "[key]"}}.items()
    )
