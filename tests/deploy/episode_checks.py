"""OpenEnv's runtime checks on a running server, with no Docker: `episode_checks.py STAGED URL`.

It runs each stored plan, then the solver's actions in every environment and framework.
"""

import json
import sys
from pathlib import Path

import httpx
from openenv.validation.graders import Subject
from openenv.validation.graders.runtime import basic
from openenv.validation.parsers.openenv_yaml import OpenEnvYamlParser
from openenv.validation.runtime.collector import collect_runtime_evidence
from openenv.validation.runtime.contracts import RuntimePlan

GRADERS = [basic.RewardWellFormedGrader(), basic.ObservationSchemaGrader(), basic.StateContractGrader()]


def generate_solver_plans(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for task in [task for task in client.get("/tasks").json() if task["kind"] == "generated"]:
            for framework in task["frameworks"] or [None]:
                options = {"task_id": task["task_id"], "reward": "shaped", "framework": framework}
                playback = client.post("/playback", json={**options, "seed": 1}).raise_for_status().json()
                plan = {
                    "plan_schema_version": "1",
                    "reset": {"episode_id": "solver", "seed": 1, "options": options},
                    "actions": [entry["action"] for entry in playback["trajectory"]["entries"][1:]],
                }
                yield f"solver on {framework or task['task_id']}", json.dumps(plan)


def check_plan(staged_directory, url, plan):
    manifest = OpenEnvYamlParser().parse(staged_directory)
    timeout = manifest.resources.episode_timeout_s
    evidence = collect_runtime_evidence(url, RuntimePlan.model_validate_json(plan), episode_timeout_s=timeout)
    assert not evidence.failure_reason, evidence.failure_reason
    subject = Subject(
        staged_directory,
        manifest,
        image_ref=None,
        running=None,
        outputs_dir=staged_directory,
        runtime_evidence=evidence,
    )
    results = [grader.run(subject) for grader in GRADERS]
    steps = [json.loads(row.response_json)["data"] for row in evidence.exchanges if row.operation == "step"]
    return {
        "failures": [result.evidence for result in results if result.status.value != "pass"],
        "invalid_actions": [step["observation"]["error"] for step in steps if "error" in step["observation"]],
        "success": steps[-1]["observation"]["success"],
    }


def main(staged_directory, url):
    stored_plans = [
        (path.name, path.read_text()) for path in sorted(staged_directory.glob("deploy/validation/*.json"))
    ]
    print(
        json.dumps(
            {
                name: check_plan(staged_directory, url, plan)
                for name, plan in [*stored_plans, *generate_solver_plans(url)]
            }
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
