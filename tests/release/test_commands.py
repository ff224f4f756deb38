import os
import subprocess
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from pinfold_compiler.git import GitFailed
from pinfold_compiler.keys import read_public_key, read_signing_key
from pinfold_compiler.provenance import commit_of
from pinfold_runtime.core.bundle import unpack
from pinfold_runtime.core.drift import Drift
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Listing, Snapshot
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.server_status import note_status
from pinfold_runtime.host.trusting import read_trust_file, render_trust_file
from tests.release.bundles import KEY, SECOND, modules_after_loading, signed, trust_of

COMMITTED = 1_700_000_000


def commit(pinfold):
    pinfold.env["GIT_COMMITTER_DATE"] = f"{COMMITTED} +0200"
    pinfold.git("init", "-q")
    pinfold.git("add", "-A")
    pinfold.git("commit", "-qm", "Policy")
    return pinfold.git("rev-parse", "HEAD").strip()


def save(pinfold, key, name):
    key.save(pinfold.cwd / f"{name}.key", pinfold.cwd / f"{name}.pub", None)
    return pinfold.cwd / f"{name}.key", pinfold.cwd / f"{name}.pub"


def test_from_a_commit_to_an_enforcing_host(pinfold, write_policy):
    write_policy()
    head = commit(pinfold)
    assert "no bundle" in pinfold("status", exits=1).stdout
    pinfold("keygen", "acme")
    assert (pinfold.cwd / "acme.key").stat().st_mode & 0o777 == 0o600
    built = pinfold.json("build", "-o", "acme.pinfold")
    assert (built["serial"], built["commit"]) == (COMMITTED, head)
    pinfold("trust", "add", "--policy", "acme", "--key", "acme.pub")
    assert "unsigned" in pinfold("deploy", "acme.pinfold", exits=1).stderr
    expires = pinfold.json("sign", "acme.pinfold", "--key", "acme.key")["expires"]
    assert round((expires - time.time()) / 86_400) == 30
    assert built["digest"] in pinfold("verify", "acme.pinfold").stdout
    assert "unsigned" in pinfold("status", exits=1).stdout
    assert "Activated" in pinfold("deploy", "acme.pinfold").stdout
    status = pinfold.json("status", "--strict")
    assert status["bundle"].items() >= {**built, "expires": expires}.items()
    assert "`apply` is refused" in pinfold("apply", exits=1).stderr


def test_the_policy_is_the_same_bytes_wherever_it_is_built(pinfold, write_policy):
    folder = write_policy()
    pinfold("build", "-o", "a.pinfold", "--serial", 7, env={"PYTHONHASHSEED": "1", "TZ": "UTC"})
    moved = folder.rename(pinfold.user_home / "elsewhere")
    other = {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo"}
    pinfold("build", "-o", "b.pinfold", "--serial", 7, "--policies", moved, env=other)
    first, second = ((pinfold.cwd / f"{name}.pinfold").read_bytes() for name in "ab")
    assert first == second and b'"serial":7' in unpack(first).statement


def test_a_failing_test_builds_and_applies_nothing(pinfold, write_policy):
    write_policy(tests={"t": {"as": "team", "server": "docs", "tool": "erase", "expect": "allow"}})
    pinfold("build", "-o", "acme.pinfold", exits=1)
    pinfold("apply", exits=1)
    assert not (pinfold.cwd / "acme.pinfold").exists()
    assert not pinfold.json("status", exits=1)["bundle"]


def test_only_committed_policy_files_get_the_commits_serial(pinfold, write_policy):
    folder = write_policy()
    assert commit_of(folder) is None
    pinfold.git("init", "-q")
    assert commit_of(folder) is None
    pinfold.write(".gitignore", "local.yaml\n")
    head = commit(pinfold)
    pinfold.write("elsewhere.yaml", "")
    pinfold.write("policies/notes.txt", "")
    assert commit_of(folder) == (head, COMMITTED)
    for name in ("local.yaml", "new folder/ü.yml"):
        path = pinfold.write(f"policies/{name}", "")
        assert commit_of(folder) is None
        path.unlink()
    (folder / "pins" / "docs.json").unlink()
    assert commit_of(folder) is None
    (pinfold.cwd / ".git" / "index").write_bytes(b"damaged")
    with pytest.raises(GitFailed):
        commit_of(folder)


def test_status_shows_quarantines_and_holds_as_text(pinfold, write_policy):
    write_policy()
    pinfold("apply")
    host = Host(pinfold.state)
    live = Snapshot(protocol="2025-11-25", capabilities={}, listing=Listing())
    server = load_active(host).policy.servers["docs"]
    Quarantines(host).impose("docs", server, Drift(tools=frozenset(["read"])), live)
    Quarantines(host).hold("docs", "audit\x1b[2J\nnow")
    note_status(host, "docs", "unreachable", "no such program")
    note_status(host, "removed", "unreachable")
    shown = pinfold("status").stdout
    assert "docs: unreachable" in shown and "removed" not in shown
    assert "docs is quarantined" in shown and "pinfold quarantine show docs" in shown
    assert "audit\\u001b[2J now" in shown
    assert pinfold.json("status", "--strict", exits=1)["quarantines"][0]["server"] == "docs"


def test_a_dry_run_shows_the_change_and_what_the_host_lacks(pinfold, host, write_policy):
    save(pinfold, KEY, "acme")

    def release(serial):
        pinfold("build", "-o", "acme.pinfold", "--serial", serial)
        pinfold("sign", "acme.pinfold", "--key", "acme.key")

    write_policy()
    release(1)
    pinfold("deploy", "acme.pinfold")
    remote = {"url": "https://docs.example/mcp", "headers": {"X-Key": "${secret:docs}"}}
    write_policy(tools=["read", "erase"], server=remote | {"oauth": {"scopes": ["docs"]}})
    release(2)
    shown = pinfold("deploy", "acme.pinfold", "--dry-run").stdout
    assert all(word in shown for word in ("erase", "secret set docs", "pinfold auth docs"))
    assert load_active(host).serial == 1
    pinfold("secret", "set", "docs", input="hunter2hunter2")
    lacking = pinfold.json("deploy", "acme.pinfold", "--dry-run")["lacking"]
    assert [lack["what"] for lack in lacking] == ["a sign-in"]


def test_trust_is_edited_as_a_file_and_carried_to_a_host(pinfold):
    save(pinfold, KEY, "one")
    save(pinfold, SECOND, "two")
    add = ("trust", "add", "--policy", "acme", "--file", "trust.json", "--key")
    assert "until more signers" in pinfold(*add, "one.pub", "--threshold", 2).stderr
    pinfold(*add, "two.pub", "--as", "team")
    assert not pinfold.state.exists()
    pinfold("trust", "import", "trust.json")
    assert pinfold("trust", "export").stdout == (pinfold.cwd / "trust.json").read_text()
    host = Host(pinfold.state)
    deploy(host, signed(keys=[KEY, SECOND]), "test")
    assert "nothing is allowed" in pinfold("trust", "remove", "one.pub").stderr
    pinfold("trust", "set", "--threshold", 1, "--any-caller")
    assert pinfold.json("trust", "list")["signers"] == [SECOND.public.name]
    assert load_active(host).callers is None
    (pinfold.cwd / "acme.pinfold").write_bytes(signed(101, keys=[KEY, SECOND]))
    assert "differs" in pinfold("deploy", "acme.pinfold", "--trust", "trust.json", exits=1).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("keygen", "keys/"),
        ("sign", "acme.pinfold"),
        ("sign", "acme.pinfold", "--key", "acme.key", "--expires", "0s"),
        ("trust", "add", "--policy", "acme", "--identity", "ci", "--issuer", " ", "--offline"),
        ("trust", "set", "--as", "team,public"),
    ],
)
def test_misuse_is_named_with_the_next_step(pinfold, host, arguments):
    assert "help:" in pinfold(*arguments, exits=2).stderr


def test_a_key_with_a_passphrase(pinfold):
    (pinfold.cwd / "acme.pinfold").write_bytes(signed())
    right = {"PINFOLD_PASSPHRASE": "größe 42"}
    pinfold("keygen", "acme", "--passphrase", exits=2)
    pinfold("keygen", "acme", env=right)
    before = (pinfold.cwd / "acme.key").read_bytes()
    assert "exists already" in pinfold("keygen", "acme", exits=1).stderr
    assert (pinfold.cwd / "acme.key").read_bytes() == before
    sign = ("sign", "acme.pinfold", "--key", "acme.key")
    assert "needs a passphrase" in pinfold(*sign, exits=2).stderr
    assert "does not open" in pinfold(*sign, exits=1, env={"PINFOLD_PASSPHRASE": "x"}).stderr
    assert pinfold.json(*sign, env=right)["signatures"] == 2
    openssl = ["openssl", "pkey", "-in", "acme.key", "-passin", "env:PINFOLD_PASSPHRASE", "-pubout"]
    public = subprocess.check_output(openssl, cwd=pinfold.cwd, env=os.environ | right)
    assert public == (pinfold.cwd / "acme.pub").read_bytes()


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: b"\n" + data + b"\n\n",
    ],
)
def test_keys_and_trust_files_read_the_same_however_they_were_saved(pinfold, saved):
    private, public = save(pinfold, KEY, "acme")
    trust = pinfold.cwd / "trust.json"
    trust.write_bytes(render_trust_file(trust_of(KEY)))
    for path in (private, public, trust):
        path.write_bytes(saved(path.read_bytes()))
    assert read_signing_key(private, None).public == read_public_key(public) == KEY.public
    assert read_trust_file(trust) == trust_of(KEY)


def test_the_wrong_kind_of_key_file_is_named(pinfold):
    private, public = save(pinfold, KEY, "acme")
    with pytest.raises(PinfoldError, match="is a public key"):
        read_signing_key(public, None)
    pem = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    others = (ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1()))
    cases = {other.public_key().public_bytes(*pem): "not an ECDSA P-256" for other in others}
    cases |= {
        private.read_bytes(): "is a private key",
        public.read_bytes() * 2: "several keys",
        public.read_text().encode("utf-16"): "not UTF-8",
        b"": "not a public key",
    }
    for content, reason in cases.items():
        public.write_bytes(content)
        with pytest.raises(PinfoldError, match=reason):
            read_public_key(public)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"version": 1', b'"version": 2'),
        (b'"version": 1', b'"version": 1, "threshold": 0'),
        (b'"version": 1', b'"version": 1, "treshold": 2'),
        (b'"der": "', b'"der": "AAAA", "der2": "'),
        (b'=="', b'AA"'),
    ],
)
def test_a_wrong_trust_file_is_refused(tmp_path, old, new):
    (tmp_path / "trust.json").write_bytes(render_trust_file(trust_of(KEY)).replace(old, new))
    with pytest.raises(PinfoldError, match="not a trust file"):
        read_trust_file(tmp_path / "trust.json")


def test_loading_the_bundle_imports_nothing_slow(pinfold, host):
    deploy(host, signed(), "test")
    slow = {"zipfile", "sigstore", "httpx", "typer", "yaml", "cryptography.hazmat.backends"}
    assert not modules_after_loading(pinfold) & slow
