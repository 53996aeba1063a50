import os
import signal

import pytest

import appsec_gym
from helpers import TASKS, ServerProcess

# The tests connect only to loopback, so the libraries' telemetry and remote lookups are disabled.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    TRL_EXPERIMENTAL_SILENCE="1",
)


def pytest_configure():
    # A shell's background job inherits an ignored SIGINT, which the tests of Ctrl-C need.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster():
    """A Ray cluster of two nodes with one CPU each."""
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        # Ray's API server queries cloud metadata addresses, even with usage statistics disabled.
        patch.setattr(Node, "start_api_server", lambda *_, **__: None)
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000}
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        cluster.add_node(**node)
        patch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster
        cluster.shutdown()


@pytest.fixture(scope="session")
def url():
    with ServerProcess() as server:
        yield server.url


@pytest.fixture(params=["local", "remote"])
def backend_keywords(request):
    """The keywords that select the local or the remote backend."""
    return {} if request.param == "local" else {"url": request.getfixturevalue("url")}


@pytest.fixture
def open_env(backend_keywords):
    def create_env(task, **options):
        return (
            appsec_gym.connect(backend_keywords["url"], task, **options)
            if backend_keywords
            else appsec_gym.make(task, **options)
        )

    return create_env


@pytest.fixture(params=TASKS)
def task(request):
    return request.param
