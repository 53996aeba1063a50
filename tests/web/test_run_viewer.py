import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import (
    BINARY_PATH,
    get_button,
    get_region,
    run_evaluation,
    select_radio,
    start_default_server,
    start_server,
)
from playwright.sync_api import expect

MARKUP = '<b id="injected">an agent</b>'
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures/format-1"


def run_json_command(*command):
    return json.loads(subprocess.check_output([BINARY_PATH, *command, "--format", "json"]))


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    run_evaluation(directory / "partial", "triage", "partial", 30, "--difficulty", "1,2", "--no-baselines")
    run_evaluation(directory / "solver", "triage", "solver", 30, "--difficulty", "1,2", "--no-baselines")
    return directory


def test_run_view_matches_report_and_links_to_steps(page, runs_directory):
    report = run_json_command("report", runs_directory / "partial", "--no-baselines")
    with start_default_server("view", runs_directory) as (_, page_url):
        page.goto(page_url)
        page.get_by_role("link", name="partial").click()
        low, high = report["score_interval"]
        expect(page.locator(".figure").first).to_have_text(
            f"Mean score{report['mean_score']:.3f}{low:.3f} to {high:.3f}"
        )
        missed_row = page.get_by_role("table", name="Measures").get_by_role(
            "row", name="exploited cves missed"
        )
        total = report["measures"]["exploited_cves_missed"]["total"]
        expect(missed_row.get_by_role("cell").last).to_have_text(f"{total:.0f}")
        page.get_by_role("table", name="Scores by group").get_by_role("link", name="2", exact=True).click()
        expect(get_region(page, "Episodes").get_by_role("status")).to_contain_text(
            f"of {report['by']['difficulty']['2']['episodes']}"
        )
        select_radio(page, "Lowest")
        page.get_by_role("link", name=re.compile("^seed")).first.click()
        expect(page.get_by_text("difficulty 2")).to_be_visible()
        expect(get_region(page, "Result").get_by_text("Missed:")).to_be_visible()
        get_button(page, "Previous step").click()
        expect(get_region(page, "Result")).to_have_count(0)
        page.go_back()
        expect(page.get_by_role("radio", name="Lowest")).to_be_checked()


def test_comparison_view_matches_compare_command(page, runs_directory):
    difference = run_json_command("compare", runs_directory / "partial", runs_directory / "solver")["score"][
        "difference"
    ]
    with start_server("view", runs_directory / "partial", runs_directory / "solver") as url:
        page.goto(url)
        page.get_by_role("link", name="Compare").click()
        expect(page.locator(".figure", has_text="B minus A")).to_contain_text(f"+{difference:.3f}")
        page.get_by_role("table", name="Episodes").get_by_role("link").nth(1).click()
        expect(page.get_by_text("agent solver")).to_be_visible()


@pytest.mark.parametrize("task", ["triage", "audit", "repair"])
def test_agent_input_is_rendered_as_text(page, tmp_path, task):
    actions = [
        MARKUP,
        [{"tool_name": 1}],
        {"tool_name": MARKUP, "arguments": {MARKUP: {"a": [None]}}},
        {"tool_name": "check_applicability", "arguments": {"decisions": 5}},
        {"tool_name": "send_request", "arguments": json.dumps({"endpoint": "GET /<i>"})},
        {"tool_name": "send_local_request", "arguments": {"method": "GET", "path": "/<i>"}},
        {"tool_name": "noop", "arguments": {}, "metadata": {"text": MARKUP}},
    ]
    with start_server("serve", "--record", tmp_path, "--record-as", MARKUP) as url:
        page.request.post(f"{url}/reset", data={"task_id": task})
        for action in actions:
            page.request.post(f"{url}/step", data={"action": action})
    with start_server("view", tmp_path) as url:
        page.goto(f"{url}/web#/runs/0/episodes/0")
        expect(page.get_by_text(f"agent {MARKUP}")).to_be_visible()
        expect(get_region(page, "Steps").locator("details")).to_have_count(len(actions) + 1)
        expect(get_region(page, "Steps").locator("summary code", has_text=MARKUP)).to_be_visible()
        expect(get_region(page, "Steps").locator("blockquote")).to_have_text(MARKUP)
        expect(page.locator("#injected, main i")).to_have_count(0)
        expect(page.get_by_text("cannot be drawn")).to_have_count(0)


def test_incomplete_run_shows_stop_reason(page, url, tmp_path):
    model_flags = ["--agent", "llm", "--model", "unasked", "--base-url", url]
    command = [BINARY_PATH, "eval", *model_flags, "--token-budget", "0", "--out", tmp_path]
    assert "the run is incomplete" in subprocess.run(command, capture_output=True, text=True).stderr
    with start_server("view", tmp_path) as viewer_url:
        page.goto(viewer_url)
        expect(page.get_by_text("incomplete", exact=True)).to_be_visible()
        page.get_by_role("link", name=tmp_path.name).click()
        expect(page.get_by_text("episodes left to play (token budget)")).to_be_visible()


def test_unscored_episodes_mark_run_and_comparison_incomplete(page):
    with start_server("view", FIXTURE_DIRECTORY / "eval-model", FIXTURE_DIRECTORY / "eval-solver") as url:
        page.goto(url)
        row = page.get_by_role("row", name="eval-model")
        expect(row).to_contain_text("unknown: 0.000 to 0.500")
        expect(row).to_contain_text("incomplete 1 of 2")
        page.get_by_role("link", name="Compare").click()
        expect(page.get_by_role("alert")).to_contain_text(
            "Run A is incomplete: 1 of 2 episodes have no score"
        )
        expect(page.get_by_text("B minus A, incomplete")).to_be_visible()
        page.goto(f"{url}/web#/runs/0")
        expect(page.get_by_role("alert")).to_contain_text(
            "This run is incomplete: 1 of 2 episodes have no score"
        )
        expect(page.locator(".figure").first).to_have_text("Mean score\N{EN DASH}unknown: 0.000 to 0.500")


def test_view_rejects_directory_without_run(tmp_path):
    process = subprocess.run([BINARY_PATH, "view", tmp_path, "--port", "0"], capture_output=True, text=True)
    assert process.returncode == 2 and "is not a run" in process.stderr
