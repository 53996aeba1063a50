"""Loads models and tokenizers that are configured for tool calls."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl.chat_template_utils import add_response_schema, qwen2_5_chat_template, qwen3_template

from training import cpu_attention
from training.recipe import Recipe

HAS_GPU = torch.cuda.is_available()
# Without hardware support, bfloat16 is several times slower than float32.
USES_BF16 = torch.cuda.is_bf16_supported() if HAS_GPU else torch.cpu._is_avx512_bf16_supported()
if USES_BF16 and not HAS_GPU:
    # TRL multiplies by the output layer in float32, which would take a fifth of each step.
    torch.set_float32_matmul_precision("medium")

# ChatML with no tool schemas. `generation` marks what SFT trains on.
COMPACT_TEMPLATE = r"""
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.role == 'assistant' %}
    {%- generation %}
      {{- message.content or '' }}
      {%- for call in message.tool_calls or [] %}
        {%- set body = {'name': call.function.name, 'arguments': call.function.arguments} %}
        {{- '<tool_call>' }}{{- body | tojson }}{{- '</tool_call>' }}
      {%- endfor %}
      {{- '<|im_end|>' }}
    {%- endgeneration %}
    {{- '\n' }}
  {%- else %}
    {{- message.content + '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %}"""


def load_tokenizer(recipe: Recipe, *, is_trained: bool = True) -> Any:
    tokenizer = AutoTokenizer.from_pretrained(recipe.model, padding_side="left")
    if not recipe.teach_tools:
        return add_response_schema(tokenizer)
    # The untrained model has not learned the tools, so its template includes their schemas.
    tokenizer.chat_template = COMPACT_TEMPLATE if is_trained else qwen2_5_chat_template
    tokenizer.response_template = qwen3_template
    return tokenizer


def _load_base_model(recipe: Recipe, dtype: Any) -> Any:
    attention = "sdpa" if HAS_GPU else cpu_attention.IMPLEMENTATION_NAME
    return AutoModelForCausalLM.from_pretrained(recipe.model, dtype=dtype, attn_implementation=attention)


def load_for_training(recipe: Recipe, adapter: Path | None) -> Any:
    """Returns the base model with the LoRA `adapter`, or with a new adapter if that is None."""
    base_model = _load_base_model(recipe, torch.bfloat16 if USES_BF16 else torch.float32)
    if adapter is not None:
        return PeftModel.from_pretrained(base_model, adapter, is_trainable=True)
    rank = recipe.lora_rank
    return get_peft_model(
        base_model, LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear", task_type="CAUSAL_LM")
    )


def load_for_inference(recipe: Recipe, adapter: Path | None) -> Any:
    model = _load_base_model(recipe, torch.float32)
    if adapter is not None:
        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    return model.to("cuda" if HAS_GPU else "cpu", torch.bfloat16 if USES_BF16 else torch.float32).eval()
