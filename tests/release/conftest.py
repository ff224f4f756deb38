import json

import pytest

from pinfold_runtime.host.home import Host
from tests.release.bundles import KEY, set_trust
from tests.release.loopback import Publisher
from tests.release.private_sigstore import Sigstore
from tests.release.registry import running_registry
from tests.support.policies import policy_files, tool, write_files


@pytest.fixture(autouse=True)
def _own_home(pinfold, monkeypatch):
    """oras reads Docker's config, and sigstore keeps a cache."""
    monkeypatch.setenv("HOME", str(pinfold.user_home))
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "PINFOLD_CREDENTIAL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def host(pinfold):
    """A host that trusts KEY for "acme". Ask for `store` first to have it on both stores."""
    host = Host(pinfold.state)
    set_trust(host, KEY)
    return host


@pytest.fixture
def publisher():
    with Publisher() as server:
        yield server


@pytest.fixture
def sigstore(pinfold):
    """Every `pinfold` command uses this instance, and signs as its CI job."""
    with Sigstore() as instance:
        instance.config = pinfold.user_home / "sigstore.json"
        instance.config.write_text(json.dumps(instance.client_config()))
        pinfold.env |= {"PINFOLD_SIGSTORE_CONFIG": str(instance.config), **instance.github_job()}
        yield instance


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as address:
        yield address


@pytest.fixture
def write_policy(pinfold):
    def write(tools="read", server=None, **sections):
        policy = {
            "version": 1,
            "name": "acme",
            "audiences": {"team": {}},
            "servers": {"docs": server or {"command": "/usr/bin/docs-server"}},
            "grants": {"reads": {"to": "team", "server": "docs", "tools": tools, "mode": "allow"}},
        }
        listed = {"docs": [tool("read"), tool("erase", kind="destructive")]}
        files = policy_files({"pinfold.yaml": policy | sections}, listed)
        return write_files(pinfold.cwd / "policies", files)

    return write
