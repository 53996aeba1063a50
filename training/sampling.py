"""Samples completions. Unlike `generate`, it encodes duplicate prompts once and drops finished rows."""

from collections.abc import Sequence
from typing import Any

import torch


@torch.inference_mode()
def generate_completions(
    model: Any, tokenizer: Any, prompts: Sequence[list[int]], token_limits: Sequence[int], temperature: float
) -> list[list[int]]:
    """Returns one completion per prompt, ending at EOS or at its token limit. `temperature` 0 is greedy."""
    unique_prompts = list(dict.fromkeys(map(tuple, prompts)))
    padded = tokenizer.pad(
        {"input_ids": [*map(list, unique_prompts)]}, padding_side="left", return_tensors="pt"
    )
    tokens, mask, cache = (
        padded["input_ids"].to(model.device),
        padded["attention_mask"].to(model.device),
        None,
    )
    completions: list[list[int]] = [[] for _ in prompts]
    # Maps the index of each unfinished completion to its row in the latest forward pass.
    rows = {
        index: unique_prompts.index(tuple(prompt))
        for index, prompt in enumerate(prompts)
        if token_limits[index] > 0
    }
    while rows:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = model(tokens, mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1)
        next_tokens = _sample_tokens(output.logits[list(rows.values()), -1].float(), temperature)
        for index, token in zip(list(rows), next_tokens.tolist(), strict=True):
            completions[index].append(token)
            if token == tokenizer.eos_token_id or len(completions[index]) == token_limits[index]:
                del rows[index]
        active_rows, cache = list(rows.values()), output.past_key_values
        if active_rows != list(range(len(mask))):
            cache.batch_select_indices(torch.tensor(active_rows, dtype=torch.long, device=model.device))
        mask = torch.nn.functional.pad(mask[active_rows], (0, 1), value=1)
        tokens = torch.tensor([completions[index][-1:] for index in rows], device=model.device)
        rows = {index: row for row, index in enumerate(rows)}
    return completions


def _sample_tokens(logits: torch.Tensor, temperature: float) -> torch.Tensor:
    if temperature == 0:
        return logits.argmax(1)
    # `multinomial` draws a random number for every token in the vocabulary.
    cumulative = torch.softmax(logits / temperature, 1).cumsum(1)
    thresholds = torch.rand(len(logits), 1, device=logits.device) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, thresholds).squeeze(1)
