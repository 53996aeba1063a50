"""`evaluate` and `collect` on a Ray cluster. Shards write no files, so a failed shard can be retried."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import ray

from appsec_gym import _native, evaluation
from appsec_gym.errors import InvalidRequestError
from appsec_gym.evaluation import Policy
from appsec_gym.registry import RESET_OPTIONS, JsonObject, load_gym, split_keywords

# A shard that crashes its worker this many times is assumed to crash on every attempt.
_MAX_SHARD_RETRIES = 10


def evaluate(task: str | Iterable[str] | None = None, *, shard_size: int = 32, **keywords: Any) -> JsonObject:
    """Like `appsec_gym.evaluate`, with `shard_size` seeds per Ray task. Only the driver writes to `out`."""
    request, settings = evaluation.build_evaluation_request(task, **keywords)
    if request["agent"] != "llm" and request["concurrency"] is None:
        request["concurrency"] = 1
    token_budget = request["model"].get("token_budget")
    # Each running shard reserves part of the remaining tokens, so that their total stays within the budget.
    reserved_tokens: dict[Any, int] = {}
    with (
        contextlib.closing(_native.ShardCollector(load_gym(settings), request)) as collector,
        _cancel_on_error(reserved_tokens),
    ):
        remote_function = _create_remote_function(_run_shard)
        pending_ranges = [
            *_split_into_ranges(collector.list_missing_seeds(), _validate_shard_size(shard_size))
        ][::-1]
        while pending_ranges or reserved_tokens:
            idle_cpu_count = max(int(ray.cluster_resources().get("CPU", 0)), 1) - len(reserved_tokens)
            for starting_shard_count in range(min(idle_cpu_count, len(pending_ranges)), 0, -1):
                seeds, model_settings, shard_budget = pending_ranges.pop(), dict(request["model"]), 0
                if token_budget is not None:
                    shard_budget = (
                        max(token_budget - collector.count_used_tokens() - sum(reserved_tokens.values()), 0)
                        // starting_shard_count
                    )
                    model_settings["token_budget"] = shard_budget
                shard_request = {**request, "shard_seeds": [seeds[0], seeds[-1]], "model": model_settings}
                reserved_tokens[remote_function.remote(shard_request, settings)] = shard_budget
            for finished_shard in ray.wait([*reserved_tokens])[0]:
                del reserved_tokens[finished_shard]
                if not collector.add_shard(ray.get(finished_shard)):
                    pending_ranges.clear()
        return collector.finish_run()


def collect(
    policy: Policy, rows: Iterable[Mapping[str, Any]], *, shard_size: int = 32, **keywords: Any
) -> list[JsonObject]:
    """Like `appsec_gym.collect`, with `shard_size` rows per Ray task."""
    rows, remote_function = list(rows), _create_remote_function(_collect_shard)
    policy_reference = ray.put(policy)
    start_indexes = range(0, len(rows), _validate_shard_size(shard_size))
    shards = [
        remote_function.remote(policy_reference, rows[start : start + shard_size], keywords)
        for start in start_indexes
    ]
    with _cancel_on_error(shards):
        trajectories = [trajectory for shard in ray.get(shards) for trajectory in shard]
    _validate_headers(trajectories, keywords)
    return trajectories


def _create_remote_function(function: Any) -> Any:
    if not ray.is_initialized():
        raise InvalidRequestError("call `ray.init` first, with the address of your cluster")
    return ray.remote(num_cpus=1, max_retries=_MAX_SHARD_RETRIES, scheduling_strategy="SPREAD")(function)


@contextlib.contextmanager
def _cancel_on_error(shards: Iterable[Any]) -> Iterator[None]:
    """Cancels `shards` after an exception or SIGINT, so that they stop consuming tokens."""
    try:
        yield
    except BaseException:
        for shard in shards:
            ray.cancel(shard, force=True)
        raise


def _run_shard(request: JsonObject, settings: JsonObject) -> bytes:
    return _native.run_shard(load_gym(settings), request)


def _collect_shard(policy: Policy, rows: list[JsonObject], keywords: JsonObject) -> list[JsonObject]:
    return evaluation.collect(policy, rows, **keywords)


def _validate_headers(trajectories: list[JsonObject], keywords: JsonObject) -> None:
    """Raises if a node has another task version, evaluation key or data, and so ran other scenarios."""
    gym = load_gym(split_keywords(keywords, RESET_OPTIONS | {"agent"})[1])
    for trajectory in trajectories:
        gym.validate_header(trajectory["header"])


def _validate_shard_size(shard_size: int) -> int:
    if shard_size < 1:
        raise InvalidRequestError(f"`shard_size` must be at least 1, not {shard_size}")
    return shard_size


def _split_into_ranges(seeds: Sequence[int], size: int) -> Iterator[range]:
    start = 0
    for end, seed in enumerate(seeds, start=1):
        if end == len(seeds) or end - start == size or seeds[end] != seed + 1:
            yield range(seeds[start], seed + 1)
            start = end
