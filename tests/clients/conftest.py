import pytest
from server_process import start_server


@pytest.fixture(scope="session")
def url():
    with start_server() as server:
        yield server.url
