"""Runs tasks with a model, and prints a `[START]`, `[STEP]` and `[END]` log of character episode.

The endpoint comes from API_BASE_URL, MODEL_NAME and HF_TOKEN or OPENAI_API_KEY, as for `appsec-gym eval`.
"""

import argparse
import os
import sys
from typing import Any

import appsec_gym


def sanitize_line(text: object) -> str:
    """Replaces unprintable characters in `text`, so that a model cannot inject log lines or escape codes."""
    return " ".join("".join(character if character.isprintable() else " " for character in str(text)).split())


def format_action(action: Any) -> str:
    if not isinstance(action, dict):
        return "invalid"
    arguments = action.get("arguments", action)
    label = str(action.get("tool_name") or action.get("action_type") or "invalid")
    if isinstance(arguments, dict) and {"endpoint", "payload_strategy"} <= arguments.keys():
        label = f"{arguments['endpoint']}+{arguments['payload_strategy']}"
    return sanitize_line(label).replace("=", "_")


def print_episode(trajectory: dict[str, Any], quiet: bool) -> None:
    entries = trajectory["entries"][1:]
    steps = [entry for entry in entries if "action" in entry]
    rewards = [step["reward"] for step in steps]
    # When the model stops early, the terminating entry is not a step, but it may contain the reward.
    if steps and len(entries) > len(steps):
        rewards[-1] += entries[-1]["reward"]
    for step_number, (step, reward) in enumerate([] if quiet else zip(steps, rewards, strict=True), start=1):
        error = sanitize_line(step["observation"].get("error") or "null")
        print(
            f"[STEP] step={step_number} action={format_action(step['action'])} reward={reward:.2f} "
            f"done={str(step_number == len(steps)).lower()} error={error}"
        )
    outcome = trajectory["outcome"]
    print(
        f"[END] success={str(outcome['success']).lower()} steps={outcome['steps']} "
        f"score={outcome['score']:.3f} rewards={','.join(f'{reward:.2f}' for reward in rewards)}",
        flush=True,
    )


def main() -> int:
    tasks = {task["task_id"]: task for task in appsec_gym.tasks()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=tasks, action="append", help="default: every classic task")
    parser.add_argument("--model", default=os.environ.get("MODEL_NAME"), help="default: $MODEL_NAME")
    parser.add_argument("--seed", type=int, default=0, help="for generated tasks; default: 0")
    parser.add_argument("--quiet", action="store_true", help="omit the [STEP] lines")
    args = parser.parse_args()
    if not args.model:
        parser.error("no model: pass --model or set MODEL_NAME")

    exit_code = 0
    for task_id in args.task or [name for name, task in tasks.items() if task["kind"] == "classic"]:
        print(f"[START] task={task_id} env={tasks[task_id]['environment']} model={args.model}", flush=True)
        try:
            report = appsec_gym.evaluate(
                task_id,
                model=args.model,
                episodes=1,
                seed=args.seed,
                baselines=False,
                on_episode=lambda trajectory: print_episode(trajectory, args.quiet),
            )
        except appsec_gym.AppsecGymError as error:
            parser.exit(2, f"error: {error}\n")
        # An episode with an endpoint or environment error has no score, so it has no [END] line.
        for cause in report["errors"]:
            print(f"error: {task_id}: {cause}", file=sys.stderr)
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
