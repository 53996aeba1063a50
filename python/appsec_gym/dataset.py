"""Rows of reset options, one per scenario."""

import math
import random
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from appsec_gym import registry
from appsec_gym.env import make
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import DEFAULT_DIFFICULTY, DEFAULT_TASK, ENVIRONMENT_OPTIONS, JsonObject

Value = TypeVar("Value")
Distribution: TypeAlias = Value | Mapping[Value, float] | Iterable[Value]


def build_dataset(
    size: int,
    task: Distribution[str] = DEFAULT_TASK,
    *,
    difficulty: Distribution[int] = DEFAULT_DIFFICULTY,
    split: str = "train",
    first_seed: int = 0,
    **options: Any,
) -> list[JsonObject]:
    """Returns `size` dicts of reset options with consecutive seeds. The result is deterministic.

    `task`, `difficulty` and the environment-specific options, such as `family` and `framework`, each take
    one value, a list to sample uniformly, or a dict of weights. An environment-specific option is set only
    for tasks that declare it; with None, the seed determines it. Other reset options, such as `max_steps`,
    are copied to every row.
    """
    if size < 0:
        raise InvalidRequestError(f"`size` must not be negative, but is {size}")
    distributions = {"task": task, "difficulty": difficulty}
    distributions |= {name: options.pop(name, None) for name in ENVIRONMENT_OPTIONS}
    weights = {name: _parse_weights(name, distribution) for name, distribution in distributions.items()}
    for task_id in weights["task"]:
        make(task_id)  # Raises for an unknown task, even if it is never sampled.
    tasks_by_option = {
        name: {listing["task_id"] for listing in registry.tasks() if listing[values_key]}
        & weights["task"].keys()
        for name, values_key in ENVIRONMENT_OPTIONS.items()
    }
    generator = random.Random(first_seed)
    env, validated_combinations, rows = make(), set(), []
    for seed in range(first_seed, first_seed + size):
        sample = {
            name: generator.choices([*weight_by_value], [*weight_by_value.values()])[0]
            for name, weight_by_value in weights.items()
        }
        for name, task_ids in tasks_by_option.items():
            # If no task declares the option, it stays set so that `reset` rejects it.
            if task_ids and sample["task"] not in task_ids:
                sample[name] = None
        rows.append({"seed": seed, "split": split, **sample, **options})
        if (combination := tuple(sample.values())) not in validated_combinations:
            validated_combinations.add(combination)
            env.reset(**rows[-1])
    return rows


def _parse_weights(name: str, distribution: Any) -> dict[Any, float]:
    if isinstance(distribution, Mapping):
        weights = dict(distribution)
    elif isinstance(distribution, Iterable) and not isinstance(distribution, str):
        weights = dict.fromkeys(distribution, 1.0)
    else:
        weights = {distribution: 1.0}
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise InvalidRequestError(
            f"`{name}` must have finite, non-negative weights with a positive sum, not {distribution!r}"
        )
    return weights
