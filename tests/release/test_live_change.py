"""Signed releases and changes of trust, as a running enforcer meets them."""

import pytest

from tests.support.client import Client, eventually, text_of
from tests.support.deployment import deploy
from tests.support.fake_server import FakeServer


@pytest.fixture
def server(pinfold, tmp_path):
    server = FakeServer(tmp_path / "server")
    deploy(pinfold, {"s": server.entry})
    return server


def test_trust_and_expiry_take_hold_with_no_restart_and_no_source(pinfold, server):
    def release(*options):
        pinfold("sign", "b.pinfold", "--key", "k.key", *options)
        pinfold("sync", "b.pinfold", "--once")

    pinfold("keygen", "k")
    pinfold("build", "-o", "b.pinfold")
    pinfold("trust", "add", "--policy", "test", "--key", "k.pub")
    release()
    (pinfold.cwd / "b.pinfold").rename(pinfold.cwd / "out-of-reach")
    with Client(pinfold, "--as", "team", "--server", "s") as client:

        def refusal():
            answer = client.call("act")
            return answer["result"].get("isError") and text_of(answer)

        assert not refusal()
        pinfold("trust", "remove", "k.pub")
        assert refusal().lower().count("nothing is allowed") == 1
        pinfold("trust", "add", "--policy", "test", "--key", "k.pub")
        assert not refusal()
        (pinfold.cwd / "out-of-reach").rename(pinfold.cwd / "b.pinfold")
        release("--expires", "10s")
        eventually(lambda: not client.tools())
        assert "expired" in refusal()
        release()
        assert not refusal()
    assert len(server.received()) == 3


def test_status_fails_while_the_journal_cannot_be_opened(pinfold, server):
    (pinfold.state / "journal.db").write_text("not a database")
    assert "journal.db" in pinfold("status", exits=1).stdout
