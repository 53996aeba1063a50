"""GRPO that skips computation that does not affect the gradient, which is much of a step on a CPU."""

import copy
from typing import Any

import torch
from trl import GRPOTrainer

from training import sampling

PROMPT_COLUMNS = ["prompt_ids", "prompt_mask"]
COMPLETION_COLUMNS = ["completion_ids", "completion_mask", "tool_mask"]


class LeanGRPOTrainer(GRPOTrainer):
    """Requires TRL's defaults: one process, no KL term, and one update per batch of episodes."""

    def _generate(self, prompts: list[Any]) -> Any:
        self._sampling_model = copy.deepcopy(self.model).merge_and_unload().eval()
        self._remaining_rounds = self.max_tool_calling_iterations
        return super()._generate(prompts)

    def _generate_single_turn(
        self, prompt_ids: list[list[int]], *_: Any, **__: Any
    ) -> tuple[Any, None, None]:
        """Returns the completions, with no log-probabilities and no sampling mask."""
        # TRL also requests a completion after the last round, but does not execute its tool calls.
        token_limits = [self.max_completion_length if self._remaining_rounds > 0 else 0] * len(prompt_ids)
        self._remaining_rounds -= 1
        return (
            sampling.generate_completions(
                self._sampling_model, self.processing_class, prompt_ids, token_limits, self.temperature
            ),
            None,
            None,
        )

    def compute_loss(self, model: Any, inputs: dict[str, Any], *arguments: Any, **keywords: Any) -> Any:
        if not inputs["advantages"].any():
            return torch.zeros((), device=inputs["advantages"].device, requires_grad=True)
        # TRL pads each micro-batch to the longest episode of the whole batch.
        prompt_length, completion_length = (
            int(inputs[name].sum(1).max()) for name in ["prompt_mask", "completion_mask"]
        )
        trimmed_inputs = {name: inputs[name][:, -prompt_length:] for name in PROMPT_COLUMNS}
        trimmed_inputs |= {name: inputs[name][:, :completion_length] for name in COMPLETION_COLUMNS}
        return super().compute_loss(model, inputs | trimmed_inputs, *arguments, **keywords)
