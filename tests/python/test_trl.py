"""The TRL classes and the SFT export, under the real trainers with a tiny model."""

import copy
import inspect
import json
import pickle
import threading

import datasets
import pytest
import trl
from transformers.utils import get_json_schema

import appsec_gym
from appsec_gym.trl import environment_factory, grpo_arguments
from helpers import TASKS, FaultInjectingProxy, compute_score, get_trajectory, list_actions
from tiny_model import CPU_TRAINING_ARGUMENTS, build_tiny_model, build_tiny_tokenizer

pytestmark = pytest.mark.trl


def list_tool_methods(env):
    members = inspect.getmembers(type(env), inspect.isfunction)
    return [
        getattr(env, name) for name, _ in members if name[0] != "_" and name not in ("reset", "get_reward")
    ]


def call_tool(env, action):
    return getattr(env, action["tool_name"])(**action["arguments"])


@pytest.fixture
def tokenizer():
    return build_tiny_tokenizer()


class ScriptedTrainer(trl.GRPOTrainer):
    """Mocks generation: the first `solver_count` rollouts copy the solver, and the others call no tool."""

    solver_count = 1

    def _generate_single_turn(self, prompt_ids, *_, **__):
        tokenizer, completions = self.processing_class, []
        active_envs = [env for env in self.environments if self.is_active(env)]
        for env, prompt in zip(active_envs, prompt_ids, strict=True):
            options = {name: env.options[name] for name in ("task", "seed", "difficulty")}
            script = (
                list_actions(get_trajectory(**options))
                if env in self.environments[: self.solver_count]
                else []
            )
            turn_index = tokenizer.decode(prompt).count("<tool_response>")
            text = "Done."
            if turn_index < len(script):
                function = {
                    "name": script[turn_index]["tool_name"],
                    "arguments": script[turn_index]["arguments"],
                }
                text = f"<tool_call>\n{json.dumps(function)}\n</tool_call>"
            else:
                self.stopped_envs.add(env)
            completions.append(tokenizer.encode(text + tokenizer.eos_token))
        return completions, None, None

    def _generate(self, *arguments, **keywords):
        self.stopped_envs = set()
        return super()._generate(*arguments, **keywords)

    def is_active(self, env):
        return env not in self.stopped_envs


def build_grpo_trainer(tokenizer, directory, steps, arguments):
    config = trl.GRPOConfig(
        directory,
        max_steps=steps,
        save_steps=steps,
        per_device_train_batch_size=2,
        num_generations=2,
        max_completion_length=20_000,
        shuffle_dataset=False,
        **CPU_TRAINING_ARGUMENTS,
    )
    return ScriptedTrainer(build_tiny_model(tokenizer), args=config, processing_class=tokenizer, **arguments)


def list_logged_values(trainer, name):
    return [entry[name] for entry in trainer.state.log_history if name in entry]


@pytest.mark.parametrize("difficulty", [0, 1, 3])
def test_public_methods_match_tool_schemas(task, difficulty):
    schemas = [*map(get_json_schema, list_tool_methods(environment_factory(task, difficulty=difficulty)()))]
    tools = {tool["name"]: tool["input_schema"] for tool in appsec_gym.tools(task, difficulty=difficulty)}
    assert {schema["function"]["name"] for schema in schemas} == tools.keys()
    for function in (schema["function"] for schema in schemas):
        assert function["parameters"]["properties"].keys() == tools[function["name"]]["properties"].keys()
        assert set(function["parameters"].get("required", [])) == set(
            tools[function["name"]].get("required", [])
        )
    no_op = appsec_gym.play(task, agent="no-op", difficulty=difficulty)
    assert json.dumps(schemas) == appsec_gym.to_chat(no_op)["tools"]


def test_rollout_text_matches_demonstration(task, backend_keywords):
    env = pickle.loads(pickle.dumps(environment_factory(task, **backend_keywords)))()
    observed_texts = [env.reset(seed=1, prompt=[{"role": "user", "content": ""}], other_column=5)]
    observed_texts += [call_tool(env, action) for action in list_actions(get_trajectory(task))]
    messages = appsec_gym.to_chat(get_trajectory(task))["messages"]
    assert observed_texts == [message["content"] for message in messages if message["role"] != "assistant"]
    assert call_tool(env, list_actions(get_trajectory(task))[0]) == "The episode has ended."
    assert env.get_reward() == copy.deepcopy(env).get_reward() == get_trajectory(task)["outcome"]["score"]


def test_reused_instance_scores_unfinished_episodes():
    env, actions = appsec_gym.trl.TriageEnv(), list_actions(get_trajectory("triage"))[:-1]
    for executed_actions in (actions, []):
        assert env.reset(seed=1, prompt=[{"role": "user", "content": "Hello"}]).startswith("\n\n")
        assert "Error: " in env.close_report(self="x", wrong=1)
        for action in executed_actions:
            call_tool(env, action)
        assert env.get_reward() == compute_score("triage", [{}, *executed_actions], seed=1)
    with pytest.raises(appsec_gym.InvalidRequestError, match="`seed` column"):
        env.reset(prompt="")
    with pytest.raises(appsec_gym.InvalidRequestError, match="lacks the tools"):
        env.reset(seed=1, difficulty=0)


def test_grpo_trains_on_multiple_tasks(tokenizer, tmp_path, backend_keywords):
    rows = [{"task": task, "seed": 1, "difficulty": 0} for task in TASKS]
    trainer = build_grpo_trainer(tokenizer, tmp_path, len(rows), grpo_arguments(rows, **backend_keywords))
    trainer.train()
    solver, no_op = (
        [get_trajectory(**row, agent=agent)["outcome"]["score"] for row in rows]
        for agent in ("solver", "no-op")
    )
    assert list_logged_values(trainer, "reward") == pytest.approx(
        [sum(pair) / 2 for pair in zip(solver, no_op, strict=True)]
    )
    assert list_logged_values(trainer, "success_rate") == [0.5] * len(rows)
    assert list_logged_values(trainer, "tools/failure_frequency") == [0] * len(rows)
    assert min(list_logged_values(trainer, "grad_norm")) > 0


def test_curriculum_advances_in_training_and_resumes(tokenizer, tmp_path):
    def build_trainer(steps):
        curriculum = appsec_gym.Curriculum(0, 1, threshold=0.5, window=4)
        return build_grpo_trainer(
            tokenizer, tmp_path, steps, grpo_arguments(appsec_gym.build_dataset(9), curriculum=curriculum)
        )

    first = build_trainer(4)
    first.train()
    assert (
        list_logged_values(first, "difficulty")[:2] == [0, 0]
        and list_logged_values(first, "difficulty")[-1] == 1
    )
    second = build_trainer(5)
    second.train(resume_from_checkpoint=True)
    assert list_logged_values(second, "difficulty")[4:] == [1]


def test_persistent_error_stops_trainer_and_is_hidden_from_model(tokenizer, tmp_path, url):
    with FaultInjectingProxy(url, error_count=1000) as proxy:
        trainer = build_grpo_trainer(
            tokenizer, tmp_path, 1, grpo_arguments([{"task": "triage", "seed": 1}], url=proxy.url)
        )
        with pytest.raises(appsec_gym.EnvironmentFaultError, match="injected error"):
            trainer.train()
        env = environment_factory(url=proxy.url)()
        env.reset(seed=1)
        assert "injected error" not in call_tool(env, list_actions(get_trajectory("triage"))[0])
    assert list_logged_values(trainer, "reward") == []


@pytest.mark.parametrize("is_finished", [True, False])
def test_batch_is_graded_concurrently(url, is_finished):
    # The barrier blocks each grading until all four have started.
    with FaultInjectingProxy(url, before_finish=threading.Barrier(4, timeout=30).wait) as proxy:
        arguments = grpo_arguments([{"task": "triage", "seed": 1}], url=proxy.url)
        environments = [arguments["environment_factory"]["triage-1"]() for _ in range(4)]
        actions = list_actions(get_trajectory("triage"))[: None if is_finished else -1]
        for env in environments:
            env.reset(seed=1)
            for action in actions:
                call_tool(env, action)
        if not is_finished:
            arguments["reward_funcs"][0](environments, [False] * 4, lambda *_: None)
        assert [env.get_reward() for env in environments] == [compute_score("triage", actions, seed=1)] * 4


def test_sft_trainer_accepts_exported_file(tokenizer, tmp_path):
    trajectories = [get_trajectory(task, difficulty=0) for task in TASKS] + [get_trajectory("triage")]
    assert appsec_gym.export_sft(tmp_path / "sft.jsonl", trajectories) == len(trajectories)
    files = {"data_files": str(tmp_path / "sft.jsonl"), "cache_dir": str(tmp_path)}
    config = trl.SFTConfig(
        tmp_path, max_steps=1, max_length=None, per_device_train_batch_size=1, **CPU_TRAINING_ARGUMENTS
    )
    dataset = datasets.load_dataset("json", split="train", **files)
    trainer = trl.SFTTrainer(
        build_tiny_model(tokenizer), config, train_dataset=dataset, processing_class=tokenizer
    )
    for row, chat in zip(trainer.train_dataset, map(appsec_gym.to_chat, trajectories), strict=True):
        expected_text = tokenizer.apply_chat_template(
            chat["messages"], json.loads(chat["tools"]), tokenize=False
        )
        assert tokenizer.decode(row["input_ids"]) == expected_text
    assert trainer.train().training_loss > 0
