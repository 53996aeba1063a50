"""Writes the metrics, curves and trajectories of a finished experiment."""

import gzip
import json
import statistics
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import appsec_gym
from training.recipe import Recipe
from training.stages import read_step_logs, sum_compute_seconds

METRIC_NAMES = ["episodes", "success_rate", "mean_score", "success_interval", "score_interval"]
METRIC_NAMES += ["valid_completion_rate", "valid_call_rate", "measures"]
# Each pair is (baseline, candidate).
COMPARISONS = [("base", "grpo"), ("blind", "grpo"), ("sft", "grpo"), ("sft_longer", "grpo")]
SMOOTHING_STEPS = 8


def build_summary(recipe: Recipe, runs: Mapping[str, Path], adapters: Mapping[str, Path]) -> dict[str, Any]:
    unseen_families = _find_unseen_families(recipe)
    summary = {name: _compute_metrics(directory, unseen_families) for name, directory in runs.items()}
    for name, adapter in adapters.items():
        summary[name].update(
            steps=len(read_step_logs(adapter)), compute_seconds=round(sum_compute_seconds(adapter))
        )
    for baseline, candidate in COMPARISONS:
        if baseline in runs and candidate in runs:
            comparison = appsec_gym.compare(runs[baseline], runs[candidate])
            summary[candidate][f"over_{baseline}"] = {
                "success": comparison["success"],
                "score": comparison["score"],
            }
    return summary


def _find_unseen_families(recipe: Recipe) -> set[str]:
    """Returns the families that the `train` split rejects."""
    task = next(listing for listing in appsec_gym.tasks() if listing["task_id"] == recipe.task)
    env, unseen_families = appsec_gym.make(), set()
    for family in task["families"]:
        try:
            env.reset(task=recipe.task, difficulty=recipe.last_difficulty, family=family, split="train")
        except appsec_gym.InvalidRequestError:
            unseen_families.add(family)
    return unseen_families


def _compute_metrics(directory: Path, unseen_families: set[str]) -> dict[str, Any]:
    report = appsec_gym.report(directory)
    metrics = {"agent": report["agent"], **{name: report[name] for name in METRIC_NAMES}}
    for key, is_unseen in [("seen_families", False), ("unseen_families", True)]:
        groups = [
            group
            for family, group in report["by"].get("family", {}).items()
            if (family in unseen_families) == is_unseen
        ]
        if episode_count := sum(group["episodes"] for group in groups):
            success_count = sum(group["success_rate"] * group["episodes"] for group in groups)
            metrics[key] = {"episodes": episode_count, "success_rate": success_count / episode_count}
    return metrics


def format_table(summary: Mapping[str, Any]) -> str:
    lines = [
        "| Agent | Episodes | Success (95% interval) | Score | Valid calls | Valid completions |",
        "|---" * 6 + "|",
    ]
    for name, metrics in summary.items():
        low, high = metrics["success_interval"]
        valid_calls = "-" if metrics["valid_call_rate"] is None else f"{metrics['valid_call_rate']:.1%}"
        lines.append(
            f"| {name} | {metrics['episodes']} | {metrics['success_rate']:.1%} ({low:.1%} to {high:.1%}) "
            f"| {metrics['mean_score']:.3f} | {valid_calls} | {metrics['valid_completion_rate']:.1%} |"
        )
    for baseline, candidate in COMPARISONS:
        if (comparison := summary.get(candidate, {}).get(f"over_{baseline}")) and comparison["success"][
            "interval"
        ]:
            gain, low, high = (
                100 * fraction
                for fraction in [comparison["success"]["difference"], *comparison["success"]["interval"]]
            )
            lines.append(
                f"\n{candidate} over {baseline}: {gain:+.1f} points of success ({low:+.1f} to {high:+.1f})"
            )
    return "\n".join(lines)


def write_results(
    recipe: Recipe, summary: Mapping[str, Any], runs: Mapping[str, Path], grpo_adapter: Path, directory: Path
) -> None:
    """Writes this task's results to `directory`, and preserves those of other tasks."""
    directory.mkdir(parents=True, exist_ok=True)
    settings = {"commit": _get_commit_hash(), **recipe.to_settings()}
    for name, entry in [("summary.json", summary), ("settings.json", settings)]:
        existing_entries = json.loads((directory / name).read_text()) if (directory / name).exists() else {}
        (directory / name).write_text(json.dumps({**existing_entries, recipe.task: entry}, indent=1) + "\n")
    for name, run in runs.items():
        compressed = gzip.compress((run / "trajectories.jsonl").read_bytes(), mtime=0)
        (directory / f"{recipe.task}-{name}.jsonl.gz").write_bytes(compressed)
    _draw_curves(recipe, read_step_logs(grpo_adapter), directory / f"{recipe.task}-curves.png")


def _get_commit_hash() -> str | None:
    """Returns the hash of HEAD, or None outside a git checkout."""
    result = subprocess.run(
        "git rev-parse HEAD", shell=True, cwd=Path(__file__).parent, capture_output=True, text=True
    )
    return result.stdout.strip() or None


def _draw_curves(recipe: Recipe, steps: list[dict[str, float]], path: Path) -> None:
    curves = {
        "reward": "Reward",
        "success_rate": "Success",
        "frac_reward_zero_std": "Groups with equal rewards",
    }
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    step_numbers = [step["step"] for step in steps]
    for axes, (name, title) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        values = [step[name] for step in steps]
        moving_average = [
            statistics.fmean(values[max(0, end - SMOOTHING_STEPS) : end]) for end in range(1, len(values) + 1)
        ]
        axes.plot(step_numbers, values, color="tab:blue", alpha=0.25)
        axes.plot(step_numbers, moving_average, color="tab:blue")
        axes.set(title=f"{recipe.task}: {title}", xlabel="GRPO step", ylim=(-0.02, 1.02))
    figure.savefig(path, dpi=90)
