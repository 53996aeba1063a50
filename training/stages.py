"""The three training stages. Each resumes from its last checkpoint, and is skipped if complete."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasets import load_dataset
from transformers import TrainerCallback, set_seed
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import appsec_gym
from appsec_gym.trl import grpo_arguments
from training.lean_grpo import LeanGRPOTrainer
from training.models import HAS_GPU, USES_BF16, load_for_training, load_tokenizer
from training.recipe import Recipe

TRACKIO_PROJECT = "appsec-gym"
# The stages use disjoint ranges of seeds.
SFT_FIRST_SEED, GRPO_FIRST_SEED, CONTROL_FIRST_SEED = 0, 1_000_000, 2_000_000


def train_sft(recipe: Recipe) -> Path:
    """Trains the warm start. Without it a small model makes no tool call, and GRPO has no gradient."""
    directory = recipe.prepare_stage_directory("sft", "grpo_", "temperature", "max_", "evaluation_")
    return _run_stage(
        directory, lambda: _build_sft_trainer(recipe, directory, None, recipe.sft_steps, SFT_FIRST_SEED)
    )


def train_grpo(recipe: Recipe, initial_adapter: Path) -> Path:
    directory = recipe.prepare_stage_directory("grpo", "evaluation_")
    return _run_stage(directory, lambda: _build_grpo_trainer(recipe, directory, initial_adapter))


def train_sft_longer(recipe: Recipe, initial_adapter: Path, grpo_adapter: Path) -> Path:
    """Trains the control: SFT continued on new demonstrations, for the same compute time as GRPO."""
    directory = recipe.prepare_stage_directory("sft_longer", "evaluation_")
    step_count = round(
        recipe.sft_steps * sum_compute_seconds(grpo_adapter) / sum_compute_seconds(initial_adapter)
    )
    return _run_stage(
        directory,
        lambda: _build_sft_trainer(
            recipe, directory, initial_adapter, max(step_count, 1), CONTROL_FIRST_SEED
        ),
    )


def read_step_logs(adapter: Path) -> list[dict[str, float]]:
    """Returns the log entry of each training step of the finished `adapter`."""
    entries: list[dict[str, float]] = json.loads((adapter / "trainer_state.json").read_text())["log_history"]
    return [entry for entry in entries if "compute_seconds" in entry]


def sum_compute_seconds(adapter: Path) -> float:
    return sum(entry["compute_seconds"] for entry in read_step_logs(adapter))


def _build_sft_trainer(
    recipe: Recipe, directory: Path, initial_adapter: Path | None, step_count: int, first_seed: int
) -> Any:
    difficulties = range(recipe.first_difficulty, recipe.last_difficulty + 1)
    rows = appsec_gym.build_dataset(
        step_count * recipe.sft_batch, recipe.task, difficulty=difficulties, first_seed=first_seed
    )
    demonstrations_path = directory / "demonstrations.jsonl"
    if not demonstrations_path.exists():
        appsec_gym.export_sft(demonstrations_path, (appsec_gym.play(**row) for row in rows))
    config = SFTConfig(
        max_steps=step_count,
        per_device_train_batch_size=recipe.sft_batch,
        learning_rate=recipe.sft_learning_rate,
        warmup_steps=min(5, step_count // 10),
        assistant_only_loss=True,
        max_length=None,
        **_build_shared_settings(recipe, directory),
    )
    dataset = load_dataset(
        "json", data_files=str(demonstrations_path), split="train", cache_dir=str(directory / "cache")
    )
    return SFTTrainer(
        load_for_training(recipe, initial_adapter),
        config,
        train_dataset=dataset,
        processing_class=load_tokenizer(recipe),
    )


def _build_grpo_trainer(recipe: Recipe, directory: Path, initial_adapter: Path) -> Any:
    scenario_count = recipe.grpo_steps * recipe.grpo_batch // recipe.grpo_group
    rows = appsec_gym.build_dataset(
        scenario_count, recipe.task, difficulty=recipe.first_difficulty, first_seed=GRPO_FIRST_SEED
    )
    config = GRPOConfig(
        max_steps=recipe.grpo_steps,
        per_device_train_batch_size=recipe.grpo_micro_batch,
        gradient_accumulation_steps=recipe.grpo_batch // recipe.grpo_micro_batch,
        num_generations=recipe.grpo_group,
        learning_rate=recipe.grpo_learning_rate,
        temperature=recipe.temperature,
        max_completion_length=recipe.max_completion_tokens,
        max_tool_calling_iterations=recipe.grpo_turns,
        **_build_shared_settings(recipe, directory),
    )
    curriculum = appsec_gym.Curriculum(recipe.first_difficulty, recipe.last_difficulty)
    return (GRPOTrainer if HAS_GPU else LeanGRPOTrainer)(
        load_for_training(recipe, initial_adapter),
        args=config,
        processing_class=load_tokenizer(recipe),
        **grpo_arguments(rows, curriculum=curriculum),
    )


def _build_shared_settings(recipe: Recipe, directory: Path) -> dict[str, Any]:
    return {
        "output_dir": str(directory),
        "use_cpu": not HAS_GPU,
        "bf16": USES_BF16,
        "gradient_checkpointing": HAS_GPU,
        "logging_steps": 1,
        "save_steps": 5,
        "save_total_limit": 1,
        "report_to": "trackio",
        "project": TRACKIO_PROJECT,
        "run_name": f"{recipe.task}-{directory.name}",
        "trackio_static_space_id": False,
    }


def _run_stage(directory: Path, build_trainer: Callable[[], Any]) -> Path:
    """Trains the stage in `directory` unless it is complete, and returns its adapter directory."""
    adapter = directory / "adapter"
    if not (adapter / "trainer_state.json").exists():
        set_seed(0)
        trainer = build_trainer()
        trainer.add_callback(_ComputeTimeCallback())
        trainer.train(resume_from_checkpoint=get_last_checkpoint(directory))
        trainer.save_model(adapter)
        trainer.state.save_to_json(adapter / "trainer_state.json")
    return adapter


class _ComputeTimeCallback(TrainerCallback):
    """Logs each step's duration: CPU time, which excludes scheduler delays, or wall time on a GPU."""

    clock = staticmethod(time.perf_counter if HAS_GPU else time.process_time)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.start_time = self.clock()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            state.log_history[-1]["compute_seconds"] = self.clock() - self.start_time
