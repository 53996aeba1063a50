"""Exports trajectories as conversations with tool calls, for supervised fine-tuning."""

import functools
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from appsec_gym import registry
from appsec_gym._signatures import build_function_schema
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import JsonObject

_SCORE_LINE_PATTERN = re.compile(r"\nScore: [\d.]+\Z")


def to_chat(trajectory: Mapping[str, Any], *, system: str | None = None) -> JsonObject:
    """Returns `trajectory` as `messages` and `tools`, with the same text as the `appsec_gym.trl` classes.

    Invalid actions are omitted, because they have no effect and the model must not imitate them.
    """
    first_entry, *entries = trajectory["entries"]
    messages: list[JsonObject] = [] if system is None else [{"role": "system", "content": system}]
    messages.append({"role": "user", "content": first_entry["observation"]["text"]})
    for entry in entries:
        if "action" not in entry or entry["observation"].get("error"):
            continue
        call = _build_function_call(entry["action"])
        # In training, the last tool call returns before the episode is graded.
        text = (
            _SCORE_LINE_PATTERN.sub("", entry["observation"]["text"])
            if entry["done"]
            else entry["observation"]["text"]
        )
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]},
            {"role": "tool", "name": call["name"], "content": text},
        ]
    # An assistant message without a tool call ends a rollout.
    messages.append({"role": "assistant", "content": "Done."})
    options = trajectory["header"]["options"]
    return {"messages": messages, "tools": _serialize_tools(options["task_id"], options["difficulty"])}


def export_sft(
    path: str | os.PathLike[str],
    trajectories: Iterable[Mapping[str, Any]] | str | os.PathLike[str],
    *,
    min_score: float | None = None,
    system: str | None = None,
) -> int:
    """Writes episodes as JSON Lines for TRL's `SFTTrainer`, and returns the number written.

    Args:
        path: The file to write. It is replaced only once the export is complete.
        trajectories: A run directory, a trajectory file, or trajectories from `play` or `Env.trajectory`.
        min_score: Keep episodes that scored at least this. By default, only successes are kept.
        system: A system message for each conversation.
    """
    if isinstance(trajectories, (str, os.PathLike)):
        trajectories = registry.read_trajectories(trajectories)
    temporary_path, written_count = Path(f"{os.fspath(path)}.{os.getpid()}.tmp"), 0
    try:
        with temporary_path.open("x", encoding="utf-8") as file:
            for trajectory in trajectories:
                outcome = trajectory["outcome"]
                if outcome["success"] if min_score is None else outcome["score"] >= min_score:
                    print(json.dumps(to_chat(trajectory, system=system)), file=file)
                    written_count += 1
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    return written_count


def _build_function_call(action: Mapping[str, Any]) -> JsonObject:
    if not action.get("tool_name"):
        raise InvalidRequestError(f"only tool calls can be exported, not {json.dumps(action)[:80]}")
    arguments = action.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}")
    return {"name": action["tool_name"], "arguments": arguments}


@functools.cache
def _serialize_tools(task: str, difficulty: int) -> str:
    """Returns JSON text, because a dataset would merge dict schemas. Tools are sorted by name, as in TRL."""
    sorted_tools = sorted(registry.tools(task, difficulty=difficulty), key=lambda tool: tool["name"])
    return json.dumps([build_function_schema(tool) for tool in sorted_tools])
