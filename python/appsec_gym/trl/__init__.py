"""Environments for TRL's `GRPOTrainer`. Only `grpo_arguments` imports TRL's own dependencies.

There is a class for each task, such as `TriageEnv`, `AuditEnv` and `RepairEnv`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from appsec_gym.curriculum import Curriculum
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import JsonObject
from appsec_gym.trl.environments import ENV_CLASSES, ToolEnv, environment_factory

__all__ = ["ToolEnv", "environment_factory", "grpo_arguments"]


def grpo_arguments(
    rows: Iterable[Mapping[str, Any]],
    eval_rows: Iterable[Mapping[str, Any]] | None = None,
    *,
    curriculum: Curriculum | None = None,
    system: str | None = None,
    **keywords: Any,
) -> JsonObject:
    """Returns the datasets, environments, reward function and callbacks as keywords for `GRPOTrainer`.

    Args:
        rows: Training rows, from `build_dataset`.
        eval_rows: Rows for the trainer's evaluation. `curriculum` does not apply to them.
        curriculum: Sets the difficulty of the training rows, and is stored in each checkpoint.
        system: A system message for each prompt.
        **keywords: `url`, and the keywords of `connect` or `make`.
    """
    from appsec_gym.trl import training

    rows, eval_rows = list(rows), list(eval_rows or [])
    if not rows:
        raise InvalidRequestError("`rows` is empty; training requires at least one row")
    return training.build_trainer_arguments(rows, eval_rows, curriculum, system, keywords)


def __getattr__(name: str) -> type[ToolEnv]:
    for env_class in ENV_CLASSES.values():
        if env_class.__name__ == name:
            return env_class
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
