"""Evaluates every model and baseline agent on the same episodes, and stores one run for each."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

import appsec_gym
from training.models import load_for_inference, load_tokenizer
from training.recipe import Recipe
from training.rollouts import run_batch


def evaluate_model(recipe: Recipe, split: str, name: str, adapter: Path | None) -> Path:
    run_directory = _prepare_split_directory(recipe, split) / name
    if rows := _list_remaining_rows(recipe, split, run_directory):
        model, tokenizer = (
            load_for_inference(recipe, adapter),
            load_tokenizer(recipe, is_trained=adapter is not None),
        )
        for start in tqdm(range(0, len(rows), recipe.evaluation_batch), f"{name} on {split}"):
            batch = rows[start : start + recipe.evaluation_batch]
            appsec_gym.save_run(run_directory, run_batch(recipe, model, tokenizer, batch, name))
    return run_directory


def evaluate_baselines(recipe: Recipe, split: str) -> dict[str, Path]:
    """Returns the runs of `no-op`, and of the blind or shortcut agent with the highest success rate."""
    task = next(task for task in appsec_gym.tasks() if task["task_id"] == recipe.task)
    run_directories = {
        agent["name"]: _prepare_split_directory(recipe, split) / agent["name"]
        for agent in task["agents"]
        if agent["kind"] not in ("solver", "partial")
    }
    for name, run_directory in tqdm(run_directories.items(), f"blind agents on {split}"):
        if rows := _list_remaining_rows(recipe, split, run_directory):
            appsec_gym.save_run(run_directory, (appsec_gym.play(**row, agent=name) for row in rows))
    reports = {run_directory: appsec_gym.report(run_directory) for run_directory in run_directories.values()}
    best_directory = max(
        reports,
        key=lambda run_directory: (
            reports[run_directory]["success_rate"],
            reports[run_directory]["mean_score"],
        ),
    )
    return {"no_op": run_directories["no-op"], "blind": best_directory}


def _prepare_split_directory(recipe: Recipe, split: str) -> Path:
    return recipe.prepare_stage_directory(split, "grpo_", "temperature", "evaluation_batch")


def _list_remaining_rows(recipe: Recipe, split: str, run_directory: Path) -> list[dict[str, Any]]:
    completed_count = appsec_gym.report(run_directory)["episodes"] if run_directory.exists() else 0
    rows = appsec_gym.build_dataset(
        recipe.evaluation_episodes, recipe.task, difficulty=recipe.last_difficulty, split=split
    )
    return rows[completed_count:]
