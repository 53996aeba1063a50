"""Runs the episodes on standard input in each calling mode, and prints the seconds. See benchmarks/speed."""

import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import appsec_gym

BATCH_SIZE = 256

EpisodeScript = tuple[int, list[Any]]


def create_env() -> appsec_gym.Env:
    return appsec_gym.make(sys.argv[1], difficulty=int(sys.argv[2]))


def run_single_steps(scripts: list[EpisodeScript]) -> list[str]:
    env, final_texts = create_env(), []
    for seed, actions in scripts:
        text = env.reset(seed=seed).text
        for action in actions:
            text = env.step(action).text
        final_texts.append(text)
    return final_texts


def run_single_steps_with_dicts(scripts: list[EpisodeScript]) -> list[str]:
    env, final_texts = create_env(), []
    for seed, actions in scripts:
        text = env.reset(seed=seed).observation["text"]
        for action in actions:
            text = env.step(action).observation["text"]
        final_texts.append(text)
    return final_texts


def run_batches(scripts: list[EpisodeScript]) -> list[str]:
    batch_size = min(BATCH_SIZE, len(scripts))
    batch, final_texts = appsec_gym.Batch(create_env() for _ in range(batch_size)), []
    for start in range(0, len(scripts), batch_size):
        seeds, actions = zip(*scripts[start : start + batch_size], strict=True)
        texts = [step.text for step in batch.reset(seeds)]
        for step_actions in itertools.zip_longest(*actions):
            steps = zip(batch.step(step_actions), texts, strict=True)
            texts = [text if step is None else step.text for step, text in steps]
        final_texts += texts
    return final_texts


def main() -> None:
    serialized_scripts = json.load(sys.stdin)
    scripts = [(seed, [*map(json.loads, actions)]) for seed, actions, _ in serialized_scripts]
    expected = [json.loads(observation)["text"] for *_, observation in serialized_scripts]

    def measure_seconds(run_episodes: Callable[[list[EpisodeScript]], list[str]]) -> float:
        run_episodes(scripts[: min(BATCH_SIZE, len(scripts) // 8)])
        start_time = time.perf_counter()
        final_texts = run_episodes(scripts)
        elapsed = time.perf_counter() - start_time
        if final_texts != expected:
            sys.exit(f"the final observations of `{run_episodes.__name__}` differ from Rust's")
        return elapsed

    modes = {
        "single": run_single_steps,
        "single_with_dicts": run_single_steps_with_dicts,
        "batched": run_batches,
    }
    print(json.dumps({name: measure_seconds(run_episodes) for name, run_episodes in modes.items()}))


if __name__ == "__main__":
    main()
