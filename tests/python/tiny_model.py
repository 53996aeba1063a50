"""A model and a tokenizer that need no download."""

import functools

import tokenizers
import transformers
from trl.chat_template_utils import qwen2_5_chat_template

import appsec_gym
from helpers import TASKS, get_trajectory

CPU_TRAINING_ARGUMENTS = {
    "use_cpu": True,
    "bf16": False,
    "report_to": "none",
    "logging_steps": 1,
    "disable_tqdm": True,
}


@functools.cache
def build_tiny_tokenizer():
    """Trains a tokenizer on the solver's episodes, which keeps the sequences short."""
    chats = [appsec_gym.to_chat(get_trajectory(task, difficulty=0)) for task in TASKS]
    texts = [chat["tools"] for chat in chats] + [
        message["content"] for chat in chats for message in chat["messages"]
    ]
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        texts, 2000, 1, show_progress=False, special_tokens=["<|im_start|>", "<|im_end|>"]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer, eos_token="<|im_end|>", pad_token="<|im_end|>"
    )
    tokenizer.chat_template = qwen2_5_chat_template
    return tokenizer


def build_tiny_model(tokenizer):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    return transformers.Qwen3ForCausalLM(
        transformers.Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads)
    )
