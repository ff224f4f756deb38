"""Signing in to the real registry in both of its ways, and what oras would get wrong alone."""

import base64
import json
import ssl
import time
from urllib.parse import parse_qs, urlsplit

import jwt
import oras.client
import pytest

from pinfold_compiler.publishing import publish
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.channels.address import open_channel
from pinfold_runtime.host.channels.base import ChannelError
from pinfold_runtime.host.channels.registry import BUNDLE_TYPE
from pinfold_runtime.host.secrets import set_secret
from tests.release import loopback
from tests.release.bundles import self_signed, signed
from tests.release.registry import running_registry

LOGIN = "ci:correct-horse"
BASIC = base64.b64encode(LOGIN.encode()).decode()
HTPASSWD = "ci:$2b$04$yUq.Kt8spfrCG7eV109P6uzGMB4q4LkbsvfzP6AGmScTVuzjBSB6W"


class TokenService(loopback.Loopback):
    """Anyone may pull, and only LOGIN may push."""

    def __init__(self, folder):
        super().__init__()
        self.certificate, self._key = self_signed(folder)

    def answer(self, request):
        granted = (
            ["pull", "push"] if request.headers["Authorization"] == f"Basic {BASIC}" else ["pull"]
        )
        _, name, asked = parse_qs(urlsplit(request.path).query)["scope"][0].split(":")
        actions = [action for action in asked.split(",") if action in granted]
        claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 600}
        claims["access"] = [{"type": "repository", "name": name, "actions": actions}]
        chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).decode()]
        token = jwt.encode(claims, self._key.read_text(), "ES256", headers={"x5c": chain})
        request.reply(200, json.dumps({"token": token}).encode())


def test_a_registry_with_passwords(pinfold, host, tmp_path):
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    (pinfold.cwd / "acme.pinfold").write_bytes(signed())
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    with running_registry(tmp_path, auth) as registry:
        address = f"oci://{registry}/acme/policy"
        pinfold("publish", "acme.pinfold", address, env={"PINFOLD_CREDENTIAL": LOGIN})
        set_secret(host, "registry", "ci:wrong-horse")
        for credential in (None, "registry"):
            with pytest.raises(ChannelError, match="refused access"):
                open_channel(host, address, credential).fetch()
        set_secret(host, "registry", LOGIN)
        pinfold("deploy", address, "--credential", "registry")
        assert load_active(host).serial == 100
        (pinfold.user_home / ".docker").mkdir()
        logins = json.dumps({"auths": {registry: {"auth": BASIC}}})
        (pinfold.user_home / ".docker" / "config.json").write_text(logins)
        assert open_channel(host, address).fetch() == (pinfold.cwd / "acme.pinfold").read_bytes()


def test_a_registry_with_tokens_and_conditional_polls(host, tmp_path):
    with TokenService(tmp_path) as tokens:
        token = {"realm": tokens.origin, "rootcertbundle": str(tokens.certificate)}
        auth = {"token": token | {"service": "test", "issuer": "test"}}
        with running_registry(tmp_path, auth) as registry:
            address, bundle = f"oci://{registry}/acme/policy:main", signed()
            with pytest.raises(ChannelError, match="refused access"):
                publish(bundle, open_channel(host, address))
            set_secret(host, "registry", LOGIN)
            publish(bundle, open_channel(host, address, "registry"))
            anonymous = open_channel(host, address)
            assert [anonymous.fetch() for _ in range(3)] == [bundle] * 3
    log = (tmp_path / "access.log").read_text()
    assert log.count('"GET /v2/acme/policy/blobs/') == 1
    assert 'manifests/main HTTP/1.1" 304' in log


def test_plain_oras_pulls_a_bundle_and_its_own_artifacts_are_refused(host, registry, tmp_path):
    reference, bundle = f"{registry}/acme/policy:plain", signed()
    publish(bundle, open_channel(host, f"oci://{reference}"))
    client = oras.client.OrasClient(insecure=True)
    client.session.trust_env = False
    (file,) = client.pull(reference, outdir=str(tmp_path))
    assert (tmp_path / "bundle.pinfold").read_bytes() == bundle
    client.push(reference, files=[file], disable_path_validation=True)
    with pytest.raises(ChannelError, match="something else than a Pinfold bundle"):
        publish(signed(101), open_channel(host, f"oci://{reference}"))


def swapped_layer(request):
    layers = [{"mediaType": BUNDLE_TYPE, "digest": sha256(b"promised")}]
    request.reply(
        200, b"other" if "blobs" in request.path else json.dumps({"layers": layers}).encode()
    )


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (loopback.login_page, "something else"),
        (lambda request: request.reply(500), "HTTP 500"),
        (loopback.trickle, "did not finish in time"),
        (loopback.endless, "larger than"),
        (swapped_layer, "damaged"),
        (lambda request: request.reply(401, WWW_Authenticate="Bearer"), "cannot use"),
    ],
)
def test_a_faulty_registry_fails_at_once_and_within_the_limits(host, publisher, fault, reason):
    publisher.fault, limit = fault, 0.3 if fault is loopback.trickle else 60
    channel = open_channel(host, f"oci://127.0.0.1:{publisher.port}/policy", time_limit=limit)
    with pytest.raises(PinfoldError, match=reason):
        channel.fetch()
    assert len(publisher.requests) <= 2
