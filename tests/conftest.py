import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Pinfold

pytest_plugins = ["tests.support.stores"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _never_the_real_host(tmp_path, monkeypatch):
    monkeypatch.setenv("PINFOLD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.fixture
def pinfold(tmp_path):
    return Pinfold(tmp_path)
