"""Runs the recipe from its command line on a tiny, locally built model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

import appsec_gym

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "lora_rank": 32,
    "sft_steps": 150,
    "sft_learning_rate": 1e-2,
    "grpo_steps": 2,
    "grpo_micro_batch": 4,
    "evaluation_turns": 1,
    "max_completion_tokens": 40,
    "evaluation_episodes": 8,
}


def save_tiny_model(directory):
    chats = [appsec_gym.to_chat(appsec_gym.play("audit", difficulty=0, seed=seed)) for seed in range(200)]
    texts = [message["content"] for chat in chats for message in chat["messages"]]
    texts += [json.dumps(chat["messages"][1]["tool_calls"][0]["function"]) for chat in chats]
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, 600, show_progress=False, special_tokens=["<|im_start|>", "<|im_end|>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer, eos_token="<|im_end|>", pad_token="<|im_end|>"
    )
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer.save_pretrained(directory)

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    config = transformers.Qwen3Config(
        vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes, **heads
    )
    model = transformers.Qwen3ForCausalLM(config)
    # LoRA does not train the output layer, so its initial weights must be large enough for confident logits.
    torch.nn.init.normal_(model.lm_head.weight, std=0.3)
    model.save_pretrained(directory)


def run_recipe(directory, **overrides):
    settings = {**SETTINGS, "model": str(directory / "model"), **overrides}
    command = [sys.executable, "-m", "training", "--task", "audit", "--out", directory / "out"]
    command += [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
    variables = {
        **os.environ,
        "HF_HUB_OFFLINE": "1",
        "TRACKIO_DIR": str(directory / "trackio"),
        "OMP_NUM_THREADS": "1",
    }
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recipe")
    save_tiny_model(directory / "model")
    result = run_recipe(directory)
    assert result.returncode == 0, result.stderr[-3000:]
    return directory


def read_grpo_steps(directory):
    state = json.loads((directory / "out/audit/grpo/adapter/trainer_state.json").read_text())
    return [entry for entry in state["log_history"] if "loss" in entry]


def test_grpo_calls_tools_and_has_nonzero_gradient(directory):
    assert min(step["tools/call_frequency"] for step in read_grpo_steps(directory)) > 0
    assert max(step["grad_norm"] for step in read_grpo_steps(directory)) > 0


def test_trackio_records_reward_for_each_step(directory):
    command = [Path(sys.executable).with_name("trackio"), "get", "metric", "--json"]
    command += ["--project", "appsec-gym", "--run", "audit-grpo", "--metric", "train/reward"]
    output = subprocess.check_output(command, env={**os.environ, "TRACKIO_DIR": str(directory / "trackio")})
    rewards = [point["value"] for point in json.loads(output)["values"]]
    assert rewards == pytest.approx([step["reward"] for step in read_grpo_steps(directory)])


def test_summary_matches_stored_trajectories(directory):
    results = directory / "out/results/validation"
    summary = json.loads((results / "summary.json").read_text())["audit"]
    for name in ["base", "sft", "sft_longer", "grpo", "blind"]:
        path = results / f"audit-{name}.jsonl.gz"
        scores = [trajectory["outcome"]["score"] for trajectory in appsec_gym.read_trajectories(path)]
        assert (summary[name]["episodes"], summary[name]["mean_score"]) == (8, pytest.approx(sum(scores) / 8))
        subprocess.run([sys.executable, "-m", "appsec_gym", "replay", path], check=True)
    assert summary["sft"]["valid_call_rate"] > summary["base"]["valid_call_rate"]


def test_recipe_refuses_to_resume_with_changed_settings(directory):
    assert "was created with a different grpo_steps" in run_recipe(directory, grpo_steps=3).stderr
    assert "was created with a different evaluation_turns" in run_recipe(directory, evaluation_turns=2).stderr
