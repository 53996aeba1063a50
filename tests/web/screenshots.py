"""Saves screenshots of every view (light, dark and phone width): `screenshots.py OUTPUT_DIRECTORY`."""

import sys
import tempfile
from pathlib import Path

from harness import (
    call_tool,
    fetch_solver_entries,
    get_button,
    get_region,
    launch_chromium,
    run_evaluation,
    select_radio,
    start_server,
    wait_for_step,
)
from playwright.sync_api import expect

WIDE_VIEWPORT = {"width": 1360, "height": 820}
DISPLAY_VARIANTS = {
    "light": ("light", WIDE_VIEWPORT),
    "dark": ("dark", WIDE_VIEWPORT),
    "narrow": ("light", {"width": 390, "height": 800}),
}


def visit_views(page, url):
    """Visits each view, and yields its name."""

    def open_last_step(query):
        page.goto(f"{url}/web#/watch?{query}")
        page.get_by_role("slider").press("End")
        expect(get_region(page, "Result")).to_be_visible()

    page.goto(f"{url}/web#/?task_id=repair")
    expect(get_button(page, "Play it yourself")).to_be_visible()
    yield "start"

    page.goto(f"{url}/web#/play?task_id=triage&seed=1")
    call_tool(page, "assess", {"query": "AST-002"})
    select_radio(page, "recommend")
    get_button(page, "Add to remediation_plan").click()
    page.get_by_role("checkbox").nth(5).check()
    yield "triage"
    with wait_for_step(page):
        get_button(page, "Record verdicts").click()
    get_button(page, "End and score").click()
    expect(page.get_by_text("Missed:")).to_be_visible()
    yield "triage-explained"

    open_last_step("task_id=audit&seed=3")
    yield "audit"

    _, *entries = fetch_solver_entries(page, url, task_id="repair", seed=1, family="cross_tenant")
    page.goto(f"{url}/web#/play?task_id=repair&seed=1&family=cross_tenant")
    for entry in entries[:3]:
        call_tool(page, **entry["action"])
    yield "repair-files"
    select_radio(page, "Requests")
    form, request = page.get_by_role("form", name="Request"), entries[3]["action"]["arguments"]
    form.get_by_label("Method").select_option(request["method"])
    form.get_by_label("Path").fill(request["path"])
    with wait_for_step(page):
        get_button(page, "Send as both").click()
    yield "repair-requests"
    open_last_step("task_id=repair&seed=1&family=cross_tenant")
    yield "repair-diff"
    open_last_step("task_id=repair&seed=1&family=cross_tenant&agent=deny-all")
    yield "repair-rejected"

    for name, path, table_name in [
        ("runs", "runs", "Runs"),
        ("run", "runs/0", "Scores by group"),
        ("compare", "runs/0/compare/1", "Episodes"),
    ]:
        page.goto(f"{url}/web#/{path}")
        expect(page.get_by_role("table", name=table_name)).to_be_visible()
        yield name


def main(output_directory):
    with tempfile.TemporaryDirectory() as runs_directory:
        for agent in ["partial", "solver"]:
            run_evaluation(
                Path(runs_directory, agent), "repair", agent, 12, "--difficulty", "1,2", "--no-baselines"
            )
        with start_server("view", runs_directory) as url, launch_chromium() as browser:
            page = browser.new_page()
            for view in visit_views(page, url):
                page.evaluate("document.activeElement.blur()")
                for variant, (scheme, viewport) in DISPLAY_VARIANTS.items():
                    page.emulate_media(color_scheme=scheme)
                    page.set_viewport_size(viewport)
                    page.wait_for_timeout(200)
                    page.screenshot(
                        path=output_directory / f"{view}-{variant}.png", full_page=True, caret="initial"
                    )
                page.set_viewport_size(WIDE_VIEWPORT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
