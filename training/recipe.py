"""The settings of one experiment."""

import dataclasses
import json
from pathlib import Path

import tomllib

CONFIG_DIRECTORY = Path(__file__).parent / "configs"


@dataclasses.dataclass(frozen=True)
class Recipe:
    task: str
    #: The directory of this task's checkpoints, evaluations and curves.
    output_directory: Path
    model: str
    #: Omit the tools' schemas from prompts, and rely on SFT to teach them.
    teach_tools: bool
    first_difficulty: int
    last_difficulty: int
    lora_rank: int
    sft_steps: int
    sft_batch: int
    sft_learning_rate: float
    grpo_steps: int
    #: Episodes in one update, in groups of `grpo_group` rollouts of one scenario.
    grpo_batch: int
    grpo_group: int
    grpo_micro_batch: int
    grpo_learning_rate: float
    temperature: float
    #: Rounds of tool calls in one episode. An unfinished episode is scored in its current state.
    grpo_turns: int
    evaluation_turns: int
    #: The limit for a whole episode, including tool results.
    max_completion_tokens: int
    evaluation_episodes: int
    evaluation_batch: int

    def to_settings(self) -> dict[str, object]:
        return {name: value for name, value in dataclasses.asdict(self).items() if name != "output_directory"}

    def prepare_stage_directory(self, stage: str, *ignored_prefixes: str) -> Path:
        """Creates and returns the directory of `stage`.

        Exits if it was created with other settings, except those whose name starts with `ignored_prefixes`.
        """
        settings = {
            name: value for name, value in self.to_settings().items() if not name.startswith(ignored_prefixes)
        }
        directory = self.output_directory / stage
        directory.mkdir(parents=True, exist_ok=True)
        settings_path = directory / "settings.json"
        if not settings_path.exists():
            settings_path.write_text(json.dumps(settings, indent=2))
        stored_settings = json.loads(settings_path.read_text())
        if changed_names := [name for name in settings if stored_settings.get(name) != settings[name]]:
            raise SystemExit(
                f"{directory} was created with a different {', '.join(changed_names)}; "
                "delete it, or change --out"
            )
        return directory


def load_recipe(config: str, overrides: list[str], task: str, output_directory: Path) -> Recipe:
    """Loads `config`, a name in `configs/` or a file path. Each of `overrides` is a line of TOML."""
    path = Path(config) if config.endswith(".toml") else CONFIG_DIRECTORY / f"{config}.toml"
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig")) | tomllib.loads("\n".join(overrides))
        return Recipe(task=task, output_directory=output_directory / task, **settings)
    except (OSError, TypeError, tomllib.TOMLDecodeError) as error:
        raise SystemExit(f"cannot read the settings in {path} and --set: {error}") from error
