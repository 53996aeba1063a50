"""Attention in which grouped heads share their keys. The built-in ones copy them for each head and token."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

IMPLEMENTATION_NAME = "shared_keys"


def _compute_attention(
    _module: Any, query: Any, key: Any, value: Any, attention_mask: Any, scaling: float, **keywords: Any
) -> tuple[Any, None]:
    if keywords.get("softcap") or keywords.get("s_aux") is not None:
        raise ValueError("CPU attention does not support `softcap` or attention sinks (`s_aux`)")
    batch_size, head_count, query_length, head_size = query.shape
    grouped_query = (query * scaling).reshape(batch_size, key.shape[1], -1, head_size)
    scores = (grouped_query @ key.mT).view(batch_size, head_count, query_length, -1)
    if attention_mask is not None:
        scores = scores + attention_mask.to(scores.dtype)
    output = torch.softmax(scores, -1).to(value.dtype).view(*grouped_query.shape[:3], -1) @ value
    return output.view(query.shape).transpose(1, 2).contiguous(), None


AttentionInterface.register(IMPLEMENTATION_NAME, _compute_attention)
AttentionMaskInterface.register(IMPLEMENTATION_NAME, eager_mask)
