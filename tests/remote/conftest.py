import contextlib
import os

import pytest

from pinfold_runtime.host.home import Host
from tests.enforcer.conftest import fake, run  # noqa: F401
from tests.remote.servers import Scripted
from tests.support.serving import Serve


@pytest.fixture(autouse=True)
def _no_proxy_of_this_machine(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def host(pinfold):
    return Host(pinfold.state)


@pytest.fixture
def scripted(stack):
    return stack.enter_context(Scripted())


@pytest.fixture
def serve(pinfold, stack):
    return lambda *args, **options: stack.enter_context(Serve(pinfold, *args, **options))
