"""Runs episodes with greedy decoding, under the same token limit as in training."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from trl.chat_template_utils import parse_response

import appsec_gym
from training import sampling
from training.recipe import Recipe


@dataclasses.dataclass
class _Rollout:
    env: appsec_gym.Env
    messages: list[dict[str, Any]]
    briefing_token_count: int | None = None
    is_done: bool = False


def run_batch(
    recipe: Recipe, model: Any, tokenizer: Any, rows: Sequence[dict[str, Any]], agent: str
) -> list[dict[str, Any]]:
    """Runs one episode per row in a single batch, and returns their trajectories."""
    envs = [appsec_gym.make(record=True) for _ in rows]
    briefings = [env.reset(**row).text for env, row in zip(envs, rows, strict=True)]
    rollouts = [
        _Rollout(env, [{"role": "user", "content": text}]) for env, text in zip(envs, briefings, strict=True)
    ]
    tools = json.loads(appsec_gym.to_chat(appsec_gym.play(**rows[0], agent="no-op"))["tools"])
    for _ in range(recipe.evaluation_turns):
        if active_rollouts := [rollout for rollout in rollouts if not rollout.is_done]:
            _run_turn(recipe, model, tokenizer, tools, active_rollouts)
    for env in envs:
        env.finish()
    return [env.trajectory(agent) for env in envs]


def _run_turn(recipe: Recipe, model: Any, tokenizer: Any, tools: list[Any], rollouts: list[_Rollout]) -> None:
    conversations = [rollout.messages for rollout in rollouts]
    prompts = tokenizer.apply_chat_template(
        conversations, tools, add_generation_prompt=True, return_dict=False
    )
    token_limits = []
    for rollout, prompt in zip(rollouts, prompts, strict=True):
        rollout.briefing_token_count = rollout.briefing_token_count or len(prompt)
        token_limits.append(max(0, recipe.max_completion_tokens + rollout.briefing_token_count - len(prompt)))
    completions = sampling.generate_completions(model, tokenizer, prompts, token_limits, temperature=0)
    for rollout, prompt, completion in zip(rollouts, prompts, completions, strict=True):
        if completion:
            _execute_tool_calls(rollout, parse_response(tokenizer, completion, prefix=prompt, tools=tools))
        else:
            # The rollout has reached `max_completion_tokens`.
            rollout.is_done = True


def _execute_tool_calls(rollout: _Rollout, message: dict[str, Any]) -> None:
    rollout.messages.append(message)
    if not message.get("tool_calls"):
        # As in training, a message without a tool call ends the episode. Sending it records its text.
        rollout.env.step(message["content"])
        rollout.is_done = True
    for call in (tool_call["function"] for tool_call in message.get("tool_calls") or []):
        step = rollout.env.step({"tool_name": call["name"], "arguments": call["arguments"]})
        rollout.messages.append({"role": "tool", "name": call["name"], "content": step.text})
        rollout.is_done = step.done
