import json

import pytest

from tests.editing.conftest import folder, refused  # noqa: F401
from tests.remote.conftest import _no_proxy_of_this_machine, host, scripted, stack  # noqa: F401
from tests.support.fake_server import FakeServer, tool

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def fake(tmp_path):
    tools = [tool("look"), tool("wipe", "destructive")]
    return lambda name="one", **config: FakeServer(tmp_path / name, **{"tools": tools, **config})


@pytest.fixture
def home(pinfold):
    """Writes a file in the user's home folder."""

    def write(name, content):
        path = pinfold.user_home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_bytes(text.encode())
        return path

    return write


def everything_in(top):
    return b"".join(path.read_bytes() for path in top.rglob("*") if path.is_file())
