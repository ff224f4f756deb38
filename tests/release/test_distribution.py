import itertools
import json
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest

from pinfold_compiler.publishing import publish
from pinfold_runtime.core.bundle import pack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.host.activation import active_stamp, load_active
from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.channels.base import ChangedMeanwhile, ChannelError
from pinfold_runtime.host.channels.web import check_not_inward
from pinfold_runtime.host.secrets import set_secret
from pinfold_runtime.host.status import host_status
from pinfold_runtime.host.sync import Follower, follow
from pinfold_runtime.host.trusting import render_trust_file
from tests.release import loopback
from tests.release.bundles import (
    DAY,
    KEY,
    SECOND,
    self_signed,
    set_trust,
    signed,
    trust_of,
    unsigned,
)
from tests.release.loopback import Publisher
from tests.support.cli import PINFOLD
from tests.support.client import Client, eventually
from tests.support.fake_server import FakeServer


@pytest.fixture(params=["folder", "file", "web", "registry"])
def address(request, tmp_path):
    if request.param == "web":
        return request.getfixturevalue("publisher").url
    if request.param == "registry":
        return f"oci://{request.getfixturevalue('registry')}/acme/policy:{tmp_path.name}"
    return (
        str(tmp_path / "share")
        if request.param == "folder"
        else (tmp_path / "a b.pinfold").as_uri()
    )


def test_what_is_published_arrives_and_never_goes_back(host, address):
    def put(data):
        return publish(data, open_channel(host, address))

    follower = Follower(host, open_channel(host, address), 30)
    with pytest.raises(ChannelError, match="there is no bundle"):
        follower.poll()
    assert [put(first := signed(100)), put(first)] == [True, False]
    assert follower.poll().changed and follower.poll() is None
    refused = {
        signed(99): "older than the one at",
        signed(100, age=60): "signed earlier",
        signed(200, name="other"): "holds another policy",
        signed(200, age=2 * DAY, life=DAY): "expired",
        signed(int(time.time()) + DAY): "in the future",
        pack(unsigned(200)): "unsigned",
    }
    for data, reason in refused.items():
        with pytest.raises(PinfoldError, match=reason):
            put(data)
    assert follower.poll() is None
    put(signed(101))
    assert follower.poll().verified.release.serial == load_active(host).serial == 101


@pytest.mark.parametrize("address", ["folder", "web"], indirect=True)
def test_of_two_publishers_at_once_the_slower_is_told(host, address):
    publish(signed(100), slower := open_channel(host, address))
    slower.fetch()
    publish(newest := signed(102), open_channel(host, address))
    with pytest.raises(ChangedMeanwhile):
        slower.store(signed(101))
    assert slower.fetch() == newest


def test_publish_replaces_a_bundle_from_the_future_but_not_an_unknown_file(host, publisher):
    publisher.bundle = b"someone's notes"
    with pytest.raises(PinfoldError, match="cannot tell"):
        publish(signed(100), open_channel(host, publisher.url))
    publisher.bundle = signed(int(time.time()) + DAY)
    assert publish(signed(100), open_channel(host, publisher.url))


FAULTS = {
    "a login page": (loopback.login_page, "web page"),
    "a cut download": (loopback.cut_download, "cut its answer short"),
    "an outage": (loopback.outage, "HTTP 503"),
    "no end": (loopback.endless, "larger than 64 MiB"),
    "a trickle": (loopback.trickle, "did not finish in time"),
    "a circle": (loopback.circle, "redirects without end"),
    "a redirect to a file": (lambda r: r.reply(302, Location="file:///x"), "not a valid http"),
    "an older bundle": (lambda request: request.reply(200, signed(99)), "older"),
    "half a bundle": (lambda request: request.reply(200, signed(101)[:500]), "cut short"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_changes_nothing_and_shows_in_status_until_it_ends(host, publisher, case):
    fault, reason = FAULTS[case]
    publisher.bundle = signed(100)
    Follower(host, open_channel(host, publisher.url), 30).poll()
    stamp, succeeded = active_stamp(host), host_status(host).last_sync.succeeded
    publisher.fault, limit = fault, 0.3 if fault is loopback.trickle else 60
    with pytest.raises(PinfoldError, match=reason):
        Follower(host, open_channel(host, publisher.url, time_limit=limit), 30).poll()
    status = host_status(host)
    assert status.enforcing and reason in status.last_error.message
    assert status.last_sync.succeeded == succeeded < status.last_sync.attempted
    publisher.fault = None
    Follower(host, open_channel(host, publisher.url), 30).poll()
    assert host_status(host).last_error is None and active_stamp(host) == stamp


def test_a_refused_bundle_is_downloaded_once_and_taken_when_its_signer_is_trusted(host, publisher):
    publisher.bundle = signed(100, keys=[SECOND])
    follower = Follower(host, open_channel(host, publisher.url), 30)
    for _ in range(2):
        with pytest.raises(BundleRefused):
            follower.poll()
    set_trust(host, KEY, SECOND)
    assert follower.poll().changed
    assert [request.status for request in publisher.requests] == [200, 304, 304]


@pytest.mark.parametrize(("age", "is_conditional"), [(100, True), (0, False)])
def test_a_time_of_this_very_second_is_no_validator(host, publisher, age, is_conditional):
    def dated(request):
        now = time.time()
        request.date_time_string = lambda: formatdate(now, usegmt=True)
        request.reply(200, b"PK", Last_Modified=formatdate(now - age, usegmt=True))

    publisher.fault, channel = dated, open_channel(host, publisher.url)
    channel.fetch(), channel.fetch()
    assert ("If-Modified-Since" in publisher.requests[1].headers) == is_conditional


def test_a_bundle_that_expires_while_it_is_followed_is_an_error(host, publisher, monkeypatch):
    publisher.bundle = signed(100, life=DAY)
    (follower := Follower(host, open_channel(host, publisher.url), 30)).poll()
    later = time.time() + DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert "has not run since" in host_status(host).warnings[0]
    with pytest.raises(BundleRefused, match="expired"):
        follower.poll()


def test_sync_follows_a_trust_file_but_does_not_undo_a_removal(store, host, publisher, tmp_path):
    file = tmp_path / "trust.json"
    follower = Follower(host, open_channel(host, publisher.url), 30, trust_file=file)
    file.write_bytes(render_trust_file(trust_of(KEY, SECOND)))
    publisher.bundle = signed(100, keys=[SECOND])
    assert follower.poll().changed
    set_trust(host, KEY)
    with pytest.raises(BundleRefused):
        follower.poll()
    file.write_bytes(b"{")
    publisher.bundle = signed(101)
    with pytest.raises(PinfoldError, match="not a trust file"):
        follower.poll()
    assert load_active(host).serial == 101
    assert host_status(host).last_error.source == str(file)


def test_polls_are_jittered_and_back_off_only_in_an_outage():
    script = iter([None, *[ChannelError("down")] * 5, BundleRefused("older"), None, None])

    def poll():
        if error := next(script):
            raise error

    pauses = []
    list(itertools.islice(follow(poll, 30, pauses.append), 9))
    for pause, longest in zip(pauses, [30, 60, 120, 240, 300, 300, 30, 30], strict=True):
        assert 0.8 * longest <= pause <= longest
    assert len(set(pauses)) == len(pauses)


def test_a_stored_credential_goes_to_its_own_origin_only(host, publisher):
    publisher.bundle, publisher.wants = signed(), "Bearer t0ken-t0ken"
    with pytest.raises(ChannelError, match="refused access"):
        open_channel(host, publisher.url).fetch()
    channel = open_channel(host, publisher.url + "?signature=s3cret", "bundles")
    assert channel.name == publisher.url
    set_secret(host, "bundles", "t0ken-t0ken")
    assert channel.fetch() == publisher.bundle
    set_secret(host, "bundles", "ci:pass")
    publisher.wants = "Basic Y2k6cGFzcw=="
    assert channel.fetch() == publisher.bundle
    with Publisher() as store:
        store.bundle = signed(101)
        publisher.fault = lambda request: request.reply(307, Location=store.url)
        assert channel.fetch() == store.bundle
        with pytest.raises(PinfoldError, match="is bound to"):
            open_channel(host, store.url, "bundles").fetch()
        assert [request.headers["Authorization"] for request in store.requests] == [None]


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("http://policy.invalid/b.pinfold", "plain HTTP"),
        ("https://ci:hunter2@policy.invalid/", "password in an address"),
        ("s3://bucket/b.pinfold", "no channel"),
        ("https://", "not a valid"),
        ("https://[::1/", "not a valid"),
        ("oci://policy", "does not name an artifact"),
        ("oci://registry.invalid/Acme/policy", "does not name an artifact"),
        ("file://share/b.pinfold", "three slashes"),
        ("file://[", "three slashes"),
        ("", "is empty"),
        ("registry.invalid/acme/policy:latest", "no folder here"),
        ("localhost:5000/acme/policy", "no folder here"),
        ("https:/policy.invalid/b.pinfold", "no folder here"),
    ],
)
def test_a_bad_address_is_refused_before_any_request(host, address, reason):
    with pytest.raises(PinfoldError, match=reason) as refusal:
        open_channel(host, address)
    assert "hunter2" not in refusal.value.message


def test_a_remote_server_cannot_point_at_this_machine():
    check_not_inward("https://policy.invalid/", "https://files.invalid/")
    for target in ("http://localhost:1/", "https://127.0.0.2/", "http://[::1]/"):
        with pytest.raises(ChannelError, match="points to this machine"):
            check_not_inward("https://policy.invalid/", target)


def test_a_validator_beyond_ascii_does_not_end_the_polling(host, publisher):
    publisher.fault = lambda request: request.reply(200, b"PK", ETag='"\xff"', Last_Modified="?")
    channel = open_channel(host, publisher.url)
    assert channel.fetch() == channel.fetch() == b"PK"


def test_https_needs_a_certificate_that_the_host_trusts(pinfold, host, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    (pinfold.cwd / "acme.pinfold").write_bytes(signed())
    with Publisher(tls) as server:
        folder, trusted = f"{server.origin}/policy/", {"SSL_CERT_FILE": str(certificate)}
        pinfold("publish", "acme.pinfold", folder, env=trusted)
        assert "certificate" in pinfold("sync", "--once", folder, exits=1).stderr
        assert "Activated" in pinfold("sync", "--once", server.url, env=trusted).stdout


def test_sync_keeps_following_through_an_outage(pinfold, host, publisher):
    publisher.bundle = signed(100)
    command = [PINFOLD, "sync", publisher.url, "--every", "100ms", "--log-format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=pinfold.env, **pipes) as sync:
        try:
            eventually(lambda: host_status(host).enforcing)
            publisher.fault = loopback.outage
            eventually(lambda: [getattr(r, "status", 0) for r in publisher.requests].count(503) > 1)
            publisher.bundle, publisher.fault = signed(101), None
            polls = eventually(lambda: load_active(host).serial == 101 and len(publisher.requests))
            eventually(lambda: len(publisher.requests) > polls)
        finally:
            sync.terminate()
        log = [json.loads(line) for line in sync.stdout]
    assert [line["serial"] for line in log if "serial" in line] == [100, 101]
    assert ["HTTP 503" in line["message"] for line in log if line["level"] == "warning"] == [True]
    assert sync.returncode == 0


def test_a_throwaway_runner_enforces_with_one_command(pinfold, publisher, tmp_path):
    server = FakeServer(tmp_path / "server")
    grant = {"to": "team", "server": "s", "tools": "act", "mode": "allow"}
    policy = {"audiences": {"team": {}}, "servers": {"s": server.entry}, "grants": {"g": grant}}
    pinfold.write("policies/pinfold.yaml", {"version": 1, "name": "acme", **policy})
    pinfold("pin")
    pinfold("build", "-o", "acme.pinfold", "--serial", 100)
    KEY.save(pinfold.cwd / "acme.key", pinfold.cwd / "acme.pub", None)
    pinfold("sign", "acme.pinfold", "--key", "acme.key")
    pinfold("publish", "acme.pinfold", publisher.url)
    (pinfold.cwd / "trust.json").write_bytes(render_trust_file(trust_of(KEY)))
    pinfold.env["PINFOLD_HOME"] = str(tmp_path / "runner")
    options = ("--as", "team", "--bundle", publisher.url, "--trust", "trust.json", "--min-serial")
    assert "below 101" in pinfold("run", *options, 101, exits=1).stderr
    with Client(pinfold, *options, "100") as client:
        assert not client.call("s__act")["result"].get("isError")
        pinfold("trust", "remove", "acme.pub")
        eventually(lambda: not client.tools())
