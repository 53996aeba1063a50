import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from appsec_gym.inspect_ai import episodes_task
from helpers import FaultInjectingProxy, compute_score, get_trajectory, list_actions


def create_replay_model(actions):
    def generate_output(messages, *_):
        turn_index = sum(message.role == "assistant" for message in messages)
        output = ModelOutput.from_content("mockllm", "Done.")
        if turn_index < len(actions):
            output = ModelOutput.for_tool_call(
                "mockllm", actions[turn_index]["tool_name"], actions[turn_index]["arguments"]
            )
        output.usage = ModelUsage(input_tokens=9, output_tokens=1, total_tokens=10)
        return output

    return get_model("mockllm/model", custom_outputs=generate_output, memoize=False)


@pytest.fixture
def evaluate(tmp_path):
    def run_task(task, actions, **keywords):
        return inspect_ai.eval(
            task, create_replay_model(actions), log_dir=str(tmp_path), display="none", **keywords
        )[0]

    return run_task


def test_registered_task_scores_solver_actions(evaluate, task, backend_keywords):
    trajectory = get_trajectory(task, split="test")
    log = evaluate(
        f"appsec_gym/{task}",
        list_actions(trajectory),
        task_args={"episodes": 1, "seed": 1, **backend_keywords},
    )
    assert log.status == "success", log.error
    means = {score.name: score.metrics["mean"].value for score in log.results.scores}
    assert means == {"score": trajectory["outcome"]["score"], "success": 1}
    observed_texts = [message.text for message in log.samples[0].messages if message.role != "assistant"]
    assert observed_texts == [entry["observation"]["text"] for entry in trajectory["entries"]]


def test_sample_is_scored_after_token_limit(evaluate):
    actions = list_actions(get_trajectory("triage"))
    log = evaluate(
        episodes_task([{"task": "triage", "seed": 1}]), actions, token_limit=10 * len(actions) - 15
    )
    [sample] = log.samples
    [score] = sample.scores.values()
    assert sample.limit.type == "token" and score.metadata["end_reason"] == "finished"
    assert (
        0 < score.value["score"] == compute_score("triage", actions[: score.metadata["step_count"]], seed=1)
    )


def test_environment_error_fails_sample_without_score(evaluate, url, tmp_path):
    with FaultInjectingProxy(url, error_count=1000) as proxy:
        task = episodes_task([{"task": "triage", "seed": 1}], url=proxy.url, token="operator-secret")
        log = evaluate(task, list_actions(get_trajectory("triage")), log_format="json")
    assert log.status == "error" and "injected error" in log.error.message and not log.samples[0].scores
    assert "operator-secret" not in next(tmp_path.glob("*.json")).read_text()
