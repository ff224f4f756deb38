"""Whatever the official suite passes against its reference server, it passes through Pinfold."""

import re

import pytest

from tests.remote.conformance import failures, reference_server, with_key
from tests.support.client import MODERN
from tests.support.deployment import deploy, grant
from tests.support.serving import LEGACY, agent
from tests.support.tools import ROOT

_ROW = re.compile(r"^\| `([\w-]+)` \| ((?:`[\w-]+`(?:, )?)+) \|", re.MULTILINE)


def refused_on_purpose():
    """The docs' table is the list: checks by scenario."""
    page = (ROOT / "docs" / "conformance.md").read_text(encoding="utf-8")
    return {name: set(re.findall(r"[\w-]+", checks)) for name, checks in _ROW.findall(page)}


@pytest.mark.parametrize(("version", "least"), [(LEGACY, 33), (MODERN, 41)])
def test_the_official_suite(pinfold, serve, stack, tmp_path, version, least):
    url = stack.enter_context(reference_server())
    server = {
        "url": url,
        "protocol": version,
        "client_features": ["elicitation", "sampling", "roots"],
    }
    everything = grant("s", tools="*", prompts="*", resources="*")
    deploy(pinfold, {"s": server}, agents={"suite": agent("key")}, grants={"all": everything})
    relay = stack.enter_context(with_key(serve().address, "key"))

    direct = failures(url, tmp_path / "direct", "--requirements", version)
    through = failures(f"{relay}/mcp/s", tmp_path / "through", "--requirements", version)
    passing = [name for name, failed in direct.items() if not failed]
    assert len(passing) >= least
    lost = {name: set(through[name]) for name in passing if through[name]}
    assert lost == (refused_on_purpose() if version == MODERN else {}), through
