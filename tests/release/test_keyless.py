"""Keyless signing against a Sigstore on loopback, and real cosign as an independent verifier."""

import base64
import json
import subprocess
import sys
import zipfile

import pytest

from pinfold_compiler import sigstore_instance
from pinfold_compiler.signing import sign_bundle
from pinfold_compiler.sigstore_instance import KeylessSigner, public_trusted_root, read_trusted_root
from pinfold_runtime.core.bundle import pack, unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.keyless import verifier_for
from pinfold_runtime.core.statement import PREDICATE_TYPE, BundleRefused
from pinfold_runtime.core.trust import Identity
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.trusting import change_trust, with_signer, without_signer
from tests.release.bundles import (
    DAY,
    KEY,
    modules_after_loading,
    signed,
    unsigned,
    with_signatures,
)
from tests.release.private_sigstore import ISSUER, WORKFLOW, Sigstore
from tests.support.tools import conda_prefix


@pytest.fixture
def sign(sigstore, monkeypatch):
    def sign(bundle, identity=WORKFLOW, issuer=ISSUER):
        sigstore.identity, sigstore.issuer = identity, issuer
        monkeypatch.setenv("SIGSTORE_ID_TOKEN", sigstore.token())
        return sign_bundle(bundle, KeylessSigner(sigstore.config, False, "sigstore").sign, DAY)

    return sign


def trust_identity(host, instance):
    signer = Identity(identity=WORKFLOW, issuer=ISSUER, trusted_root=instance.trusted_root())
    change_trust(host, lambda old: with_signer(old, "acme", signer))


def test_a_ci_job_signs_and_a_host_verifies_offline(pinfold, sigstore):
    (pinfold.cwd / "acme.pinfold").write_bytes(pack(unsigned()))
    signer = pinfold.json("sign", "acme.pinfold", "--keyless")
    assert (signer["identity"], signer["issuer"]) == (WORKFLOW, ISSUER)
    sigstore.requests.clear()
    pinfold("trust", "add", "--policy", "acme", "--identity", WORKFLOW, "--issuer", ISSUER)
    pinfold("deploy", "acme.pinfold")
    assert "sigstore" not in modules_after_loading(pinfold)
    assert sigstore.requests == []


def test_a_person_signs_in_with_a_browser(pinfold, sigstore):
    (pinfold.cwd / "acme.pinfold").write_bytes(pack(unsigned()))
    sigstore.identity = "owner@acme.example"
    visit = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])"
    browser = {"BROWSER": f"{sys.executable} -c '{visit}' %s"}
    signer = pinfold.json("sign", "acme.pinfold", "--keyless", "--browser", env=browser)
    assert signer["identity"] == "owner@acme.example"
    assert "/job-token" not in "".join(request.path for request in sigstore.requests)


@pytest.mark.parametrize(
    ("identity", "issuer"),
    [
        (WORKFLOW + "-2", ISSUER),
        (WORKFLOW.replace("acme", "ACME"), ISSUER),
        (WORKFLOW, ISSUER + ".evil.example"),
    ],
)
def test_identity_and_issuer_must_match_exactly(sigstore, sign, identity, issuer):
    trust_identity(host := Host(), sigstore)
    with pytest.raises(BundleRefused, match=r"not from a trusted signer.*match"):
        deploy(host, pack(sign(unsigned(), identity, issuer)), "test")


def test_an_empty_issuer_is_no_wildcard():
    with pytest.raises(ValueError, match="empty"):
        Identity(identity=WORKFLOW, issuer="", trusted_root={})


def test_a_remembered_result_ends_with_its_trust_root(sigstore, sign):
    trust_identity(host := Host(), sigstore)
    deploy(host, pack(sign(unsigned())), "test")
    with Sigstore() as other:
        trust_identity(host, other)
    with pytest.raises(BundleRefused, match="not from a trusted signer"):
        load_active(host)


def test_an_edited_or_unlogged_keyless_signature_is_refused(sigstore, sign):
    trust_identity(host := Host(), sigstore)
    bundle = sign(unsigned())
    edited, unlogged = (json.loads(bundle.signatures[0]) for _ in range(2))
    payload = base64.b64decode(edited["dsseEnvelope"]["payload"]).replace(b":100", b":999")
    edited["dsseEnvelope"]["payload"] = base64.b64encode(payload).decode()
    unlogged["verificationMaterial"]["tlogEntries"] = []
    for forged in (edited, unlogged):
        with pytest.raises(BundleRefused, match="not from a trusted signer"):
            deploy(host, with_signatures(bundle, json.dumps(forged).encode()), "test")


def test_moving_from_a_key_to_an_identity_keeps_the_bundle_and_a_fast_start(
    pinfold, host, sigstore, sign
):
    bundle = sign(sign(sign(unpack(signed())), "stranger@evil.example"))
    assert len(bundle.signatures) == 3
    deploy(host, pack(bundle), "test")
    trust_identity(host, sigstore)
    change_trust(host, lambda old: without_signer(old, KEY.public.name))
    assert "sigstore" not in modules_after_loading(pinfold)


def test_signing_fails_clearly_without_an_identity_or_a_fulcio(sigstore, sign, monkeypatch):
    monkeypatch.setattr(sigstore_instance.oidc, "detect_credential", lambda _: None)
    monkeypatch.delenv("SIGSTORE_ID_TOKEN", raising=False)
    with pytest.raises(PinfoldError, match="no CI identity"):
        KeylessSigner(sigstore.config, False, "sigstore").sign(b"")
    sigstore.answer = lambda request: request.reply(400, b'{"message": "unknown issuer"}')
    with pytest.raises(PinfoldError, match="keyless signing failed: unknown issuer"):
        sign(unsigned())


def test_trust_roots_are_read_from_a_file_or_from_what_ships(pinfold, sigstore):
    verifier_for(public_trusted_root(offline=True))
    root = sigstore.trusted_root()
    assert read_trusted_root(pinfold.write("root.json", root)) == root
    with pytest.raises(PinfoldError, match="not a Sigstore trusted root"):
        read_trusted_root(pinfold.write("root.json", root | {"tlogs": []}))


def cosign_verifies(pinfold, signature, root, *options):
    """With a trusted root in a file, cosign opens no connection."""
    command = [conda_prefix("cosign=3") / "bin" / "cosign", "verify-blob-attestation"]
    command += ["--bundle", signature, "--trusted-root", pinfold.write("root.json", root)]
    command += ["--type", PREDICATE_TYPE, *options, "policy.json"]
    env = {"HOME": str(pinfold.user_home)}
    done = subprocess.run(command, cwd=pinfold.cwd, env=env, capture_output=True, text=True)
    print(done.stderr)
    return done.returncode == 0


def test_cosign_verifies_our_signatures_keyed_and_keyless(pinfold, sigstore, sign):
    (pinfold.cwd / "acme.pinfold").write_bytes(pack(sign(unpack(signed()))))
    with zipfile.ZipFile(pinfold.cwd / "acme.pinfold") as archive:
        archive.extractall(pinfold.cwd)
    KEY.save(pinfold.cwd / "acme.key", pinfold.cwd / "acme.pub", None)
    root = sigstore.trusted_root()
    empty = {"mediaType": root["mediaType"]}
    keyed = ("signature-1.sigstore.json", empty, "--insecure-ignore-tlog", "--key", "acme.pub")
    keyless = ("signature-2.sigstore.json", root, "--certificate-oidc-issuer", ISSUER)
    assert cosign_verifies(pinfold, *keyed)
    assert cosign_verifies(pinfold, *keyless, "--certificate-identity", WORKFLOW)
    assert not cosign_verifies(pinfold, *keyless, "--certificate-identity", WORKFLOW + "-2")
    pinfold.write("policy.json", "{}")
    assert not cosign_verifies(pinfold, *keyed)
    assert not cosign_verifies(pinfold, *keyless, "--certificate-identity", WORKFLOW)
