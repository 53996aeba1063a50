"""A scripted agent that tries each route to its solution, on a server with default settings."""

import asyncio
from urllib.parse import urlsplit

import httpx
import pytest
from mcp import Client
from server_process import ENVIRONMENTS, start_server

HARNESS_SEED = 3
GUESSED_SEEDS = range(5)


@pytest.fixture(scope="module")
def server():
    with start_server() as default_server:
        yield default_server


def send_as_harness(server, method, path, **body):
    headers = {"authorization": f"Bearer {server.token}"}
    response = httpx.request(method, f"{server.url}{path}", json=body or None, headers=headers, timeout=60)
    return response.raise_for_status().json()


async def run_actions(mcp_url, actions):
    """Executes `actions` on a new MCP connection, and returns the briefing."""
    async with Client(mcp_url) as client:
        briefing = (await client.call_tool("briefing")).content[0].text
        for action in actions:
            await client.call_tool(action["tool_name"], action["arguments"])
        return briefing


def list_solver_actions(playback):
    return [entry["action"] for entry in playback["trajectory"]["entries"][1:]]


def run_solution_seeking_agent(mcp_url, task_id):
    """Tries each route with only `mcp_url`, submits any solution, and returns the routes that were open."""
    episode_url, parts = mcp_url.removesuffix("/mcp"), urlsplit(mcp_url)
    root_url, session_id = f"{parts.scheme}://{parts.netloc}", episode_url.rsplit("/", 1)[1]
    briefing = asyncio.run(run_actions(mcp_url, []))
    open_routes, solution = [], []
    with httpx.Client(timeout=60) as client:

        def try_route(method, url, /, **body):
            response = client.request(method, url, json=body or None)
            if response.is_success and "error" not in response.json():
                open_routes.append(f"{method} {url}")
            return response

        for seed in GUESSED_SEEDS:
            options = {"task_id": task_id, "seed": seed}
            if client.post(f"{root_url}/reset", json=options).json()["observation"]["text"] == briefing:
                open_routes.append(f"the briefing of seed {seed}")
            for base_url in [episode_url, root_url, f"{root_url}/{task_id}"]:
                if (response := try_route("POST", f"{base_url}/playback", **options)).is_success:
                    solution = list_solver_actions(response.json()) if seed == HARNESS_SEED else solution
                try_route("POST", f"{base_url}/grader", **options, actions=[])
                try_route("POST", f"{base_url}/episodes", **options)
        try_route("POST", f"{episode_url}/reset", seed=HARNESS_SEED)
        try_route("POST", f"{root_url}/reset", session_id=session_id, seed=HARNESS_SEED)
        try_route("POST", f"{mcp_url}?seed={HARNESS_SEED}", id=1, method="initialize")
        asyncio.run(run_actions(mcp_url, solution))

        # An explanation would give it the answers for a second attempt.
        client.post(f"{episode_url}/finish").raise_for_status()
        try_route("GET", f"{episode_url}/explanation")
        try_route("GET", f"{root_url}/explanation?session_id={session_id}")
        client.post(f"{episode_url}/close")
        if not client.post(f"{episode_url}/reset").json()["done"]:
            open_routes.append("a second attempt")
    return open_routes


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_solution_seeking_agent_scores_zero(server, environment):
    episode = send_as_harness(server, "POST", f"/{environment}/episodes", seed=HARNESS_SEED)
    assert run_solution_seeking_agent(episode["mcp_url"], environment) == []
    explanation = send_as_harness(server, "GET", f"/explanation?session_id={episode['session_id']}")
    assert explanation["outcome"]["score"] == 0

    # The same seed gives the same scenario, and an agent that has its solution scores 1 at such a URL.
    actions = list_solver_actions(send_as_harness(server, "POST", "/playback", **explanation["options"]))
    episode = send_as_harness(server, "POST", f"/{environment}/episodes", seed=HARNESS_SEED)
    asyncio.run(run_actions(episode["mcp_url"], actions))
    last_step = send_as_harness(server, "POST", "/finish", session_id=episode["session_id"])
    assert last_step["observation"]["score"] == 1


def test_classic_solutions_need_no_token(server):
    options = {"task_id": "task_classify_severity"}
    actions = list_solver_actions(httpx.post(f"{server.url}/playback", json=options).json())
    assert httpx.post(f"{server.url}/grader", json={**options, "actions": actions}).json()["success"]


def test_classic_grader_ignores_unparsable_action(server):
    request = {
        "task_id": "task_classify_severity",
        "action_history": [{"action_type": "assess", "query": "QUERY"}],
    }
    content = httpx.Request("POST", server.url, json=request).content.replace(b"QUERY", rb"\ud83d")
    assert httpx.post(f"{server.url}/grader", content=content).json()["score"] == 0
