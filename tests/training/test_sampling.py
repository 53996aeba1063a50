"""Compares the recipe's sampler and attention with those of transformers."""

import pytest
import tokenizers
import torch
import transformers

from training import cpu_attention, sampling

PROMPTS = [[3, 4, 5, 6, 7], [8, 9], [3, 4, 5, 6, 7], [10, 11, 12], [13]]


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        num_attention_heads=4, num_key_value_heads=2, eos_token_id=1, initializer_range=0.5, **sizes
    )
    return transformers.LlamaForCausalLM(config).double().eval()


@pytest.fixture
def tokenizer():
    vocabulary = tokenizers.models.WordLevel({str(number): number for number in range(16)}, "0")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(vocabulary), pad_token="0", eos_token="1"
    )


def test_greedy_completions_match_generate(model, tokenizer):
    token_limits = [30, 30, 2, 30, 30]
    expected = [
        model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=limit)[
            0, len(prompt) :
        ].tolist()
        for prompt, limit in zip(PROMPTS, token_limits, strict=True)
    ]
    assert len({*map(len, expected)}) > 2
    model.set_attn_implementation(cpu_attention.IMPLEMENTATION_NAME)
    assert sampling.generate_completions(model, tokenizer, [*PROMPTS, [2]], [*token_limits, 0], 0) == [
        *expected,
        [],
    ]


def test_token_frequencies_match_softmax_at_temperature(model, tokenizer):
    sample_count = 20_000
    completions = sampling.generate_completions(
        model, tokenizer, [[8, 9]] * sample_count, [1] * sample_count, 2.0
    )
    frequencies = torch.tensor(completions).flatten().bincount(minlength=16) / sample_count
    expected = torch.softmax(model(torch.tensor([[8, 9]])).logits[0, -1] / 2, 0)
    assert frequencies.tolist() == pytest.approx(expected.tolist(), abs=0.015)
