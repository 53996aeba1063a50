"""Builds the datasets, reward function and callbacks for `GRPOTrainer`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from accelerate.utils import gather_object
from datasets import Dataset
from transformers import TrainerCallback

from appsec_gym.curriculum import Curriculum
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import DEFAULT_DIFFICULTY, DIFFICULTIES, JsonObject
from appsec_gym.trl.environments import ToolEnv, environment_factory

DatasetRows = Sequence[Mapping[str, Any]]

_STATE_KEY = "appsec_gym.Curriculum"


def build_trainer_arguments(
    rows: DatasetRows,
    eval_rows: DatasetRows,
    curriculum: Curriculum | None,
    system: str | None,
    keywords: JsonObject,
) -> JsonObject:
    if not all("task" in row and "seed" in row for row in [*rows, *eval_rows]):
        raise InvalidRequestError("each row must have a `task` and a `seed`; see `build_dataset`")
    default_difficulty = keywords.pop("difficulty", DEFAULT_DIFFICULTY)
    factories = {
        _format_environment_name(task, difficulty): environment_factory(
            task, difficulty=difficulty, **keywords
        )
        for task in dict.fromkeys(row["task"] for row in [*rows, *eval_rows])
        for difficulty in DIFFICULTIES
    }
    return {
        "train_dataset": _build_dataset(rows, curriculum, system, default_difficulty),
        "eval_dataset": _build_dataset(eval_rows, None, system, default_difficulty) if eval_rows else None,
        "environment_factory": factories,
        "reward_funcs": [_create_batch_grader(curriculum)],
        "callbacks": [_CurriculumCheckpoint(curriculum)] if curriculum else [],
    }


def _format_environment_name(task: str, difficulty: int) -> str:
    return f"{task}-{difficulty}"


def _build_dataset(
    rows: DatasetRows, curriculum: Curriculum | None, system: str | None, default_difficulty: int
) -> Dataset:
    prompt = [] if system is None else [{"role": "system", "content": system}]
    prompt.append({"role": "user", "content": ""})
    column_names = dict.fromkeys(name for row in rows for name in row)

    def add_derived_columns(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        tasks = columns["task"]
        difficulties = (
            [curriculum.difficulty(task) for task in tasks] if curriculum else columns["difficulty"]
        )
        return {
            **columns,
            "difficulty": difficulties,
            "environment": list(map(_format_environment_name, tasks, difficulties)),
            "in_curriculum": [curriculum is not None] * len(tasks),
        }

    columns = {name: [row.get(name) for row in rows] for name in column_names}
    columns["difficulty"] = [row.get("difficulty", default_difficulty) for row in rows]
    columns["prompt"] = [row.get("prompt", prompt) for row in rows]
    if curriculum is None:
        return Dataset.from_dict(add_derived_columns(columns))
    # A transform runs when a row is read, so it uses the curriculum's current difficulty.
    return Dataset.from_dict(columns).with_transform(add_derived_columns)


def _create_batch_grader(curriculum: Curriculum | None) -> Callable[..., list[float]]:
    def grade_batch(
        environments: Sequence[ToolEnv], in_curriculum: Sequence[bool], log_metric: Any, **_: Any
    ) -> list[float]:
        """Returns zeros. It grades all `environments` concurrently, before TRL calls each `get_reward`."""
        for environment in environments:
            environment._start_grading()
        results = [
            (environment.options["task"], environment.options["difficulty"], environment.ending["success"])
            for environment in environments
        ]
        log_metric("success_rate", sum(success for *_, success in results) / len(results))
        log_metric("difficulty", sum(difficulty for _, difficulty, _ in results) / len(results))
        if curriculum is not None and all(in_curriculum):
            # A group may span processes, so all processes must compute the same difficulty.
            for result in gather_object(results):
                curriculum.record(*result)
        return [0.0] * len(environments)

    return grade_batch


class _CurriculumCheckpoint(TrainerCallback):
    """Stores the curriculum in the trainer's state, so that a checkpoint restores it."""

    def __init__(self, curriculum: Curriculum) -> None:
        self.curriculum = curriculum

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if getattr(args, "dataloader_num_workers", 0):
            raise InvalidRequestError(
                "`curriculum` requires `dataloader_num_workers=0`: workers do not see its updates"
            )
        if _STATE_KEY in state.stateful_callbacks:
            self.curriculum.load_state_dict(state.stateful_callbacks[_STATE_KEY])

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_STATE_KEY] = self.curriculum.state_dict()
