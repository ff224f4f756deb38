import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.cli import Pinfold

pytest_plugins = ["tests.support.stores"]

# A run in the background inherits "ignore", which would make its commands deaf to Ctrl-C.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis mixes in literals from whatever modules are loaded, so draws would vary with order.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def _never_the_real_host(tmp_path, monkeypatch):
    monkeypatch.setenv("PINFOLD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.fixture
def pinfold(tmp_path):
    return Pinfold(tmp_path)
