import time
from contextlib import closing

import pytest

from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Journal
from pinfold_runtime.host.journal.query import Reader


@pytest.fixture
def host(store):
    return Host()


@pytest.fixture
def journal(host):
    with closing(Journal(host)) as journal:
        yield journal


@pytest.fixture
def reader(host):
    with closing(Reader(host)) as reader:
        yield reader


@pytest.fixture
def turn_clock(monkeypatch):
    """Sets this process's clock to so many days from now."""
    real = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: real() + days * 86_400)
