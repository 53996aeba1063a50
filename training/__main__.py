"""Runs the whole recipe: `python -m training --task repair`."""

import argparse
import os
from pathlib import Path

import appsec_gym
from training.recipe import load_recipe

STAGES = ["sft", "grpo", "sft_longer"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("--task", default="repair", choices=appsec_gym.registry.list_generated_tasks())
    parser.add_argument("--config", default="cpu", help="cpu, gpu, or a .toml file")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change one setting")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/training"), help="output directory; resumed if it exists"
    )
    parser.add_argument("--until", choices=STAGES, help="stop at this model, and evaluate only it")
    parser.add_argument(
        "--split", default="validation", choices=["validation", "test"], help="use test once, at the end"
    )
    parser.add_argument(
        "--results", type=Path, help="where to write metrics, curves and trajectories [OUT/results/SPLIT]"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    recipe = load_recipe(arguments.config, arguments.set, arguments.task, arguments.out)
    os.environ.setdefault("TRACKIO_DIR", str(arguments.out.resolve() / "trackio"))
    # Trackio reads TRACKIO_DIR at import, and importing PyTorch would slow down `--help`.
    from training import evaluation, results, stages

    adapters = {"sft": stages.train_sft(recipe)}
    if arguments.until != "sft":
        adapters["grpo"] = stages.train_grpo(recipe, adapters["sft"])
    if arguments.until in (None, "sft_longer"):
        adapters["sft_longer"] = stages.train_sft_longer(recipe, adapters["sft"], adapters["grpo"])

    if arguments.until:
        adapters = {arguments.until: adapters[arguments.until]}
    models = adapters if arguments.until else {"base": None, **adapters}
    runs = {} if arguments.until else evaluation.evaluate_baselines(recipe, arguments.split)
    for name, adapter in models.items():
        runs[name] = evaluation.evaluate_model(recipe, arguments.split, name, adapter)
    summary = results.build_summary(recipe, runs, adapters)
    if not arguments.until:
        results_directory = arguments.results or arguments.out / "results" / arguments.split
        results.write_results(recipe, summary, runs, adapters["grpo"], results_directory)
    print(results.format_table(summary))


if __name__ == "__main__":
    main()
