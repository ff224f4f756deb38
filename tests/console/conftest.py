from contextlib import ExitStack

import pytest

from tests.console.scene import Scene, WebhookSink
from tests.console.web import WebConsole
from tests.enforcer.conftest import fake, run  # noqa: F401
from tests.support.stores import postgres, shared_store, store  # noqa: F401


@pytest.fixture
def scene(pinfold, fake, run):  # noqa: F811
    return Scene(pinfold, fake(), run)


@pytest.fixture
def webhook():
    with WebhookSink() as sink:
        yield sink


@pytest.fixture
def web(pinfold):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(WebConsole(pinfold, *options, **more))
