import pytest

from tests.support.client import Client
from tests.support.fake_server import FakeServer


@pytest.fixture
def fake(tmp_path):
    return lambda name="s", **config: FakeServer(tmp_path / name, **config)


@pytest.fixture
def run(pinfold):
    """Start `pinfold run --as team`, by default on the one server "s"."""
    clients = []

    def start(*args, server="s", caller="team", **options):
        scope = ["--server", server] if server else []
        clients.append(Client(pinfold, "--as", caller, *scope, *args, **options))
        return clients[-1]

    yield start
    for client in clients:
        client.close()
