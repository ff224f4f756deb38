"""Keyless signing with the public Sigstore instance or a private one, and their trust roots."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from sigstore import dsse, oidc
from sigstore.models import ClientTrustConfig
from sigstore.sign import SigningContext

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.keyless import verifier_for
from pinfold_runtime.core.values import Json
from pinfold_runtime.host.reading import read_small_text


class KeylessSigner:
    """`config` is a private instance's client trust config; None is the public instance."""

    def __init__(self, config: Path | None, browser: bool, client_id: str) -> None:
        self._config_path = config
        self._browser = browser
        self._client_id = client_id

    def sign(self, payload: bytes) -> bytes:
        with _explained("keyless signing failed", "check the identity and the Sigstore services"):
            token = None if self._browser else self._ambient_token()
            config = self._config()
            if token is None:
                issuer = oidc.Issuer(config.signing_config.get_oidc_url())
                token = issuer.identity_token(self._client_id)
            with SigningContext.from_trust_config(config).signer(token) as signer:
                return signer.sign_dsse(dsse.Statement(payload)).to_json().encode()

    def _config(self) -> ClientTrustConfig:
        if (path := self._config_path) is None:
            return ClientTrustConfig.production()
        with _explained(f"{path} is not a Sigstore client trust config", "see docs/signing.md"):
            return ClientTrustConfig.from_json(read_small_text(path, "the Sigstore config"))

    def _ambient_token(self) -> oidc.IdentityToken | None:
        token = os.environ.get("SIGSTORE_ID_TOKEN") or oidc.detect_credential(self._client_id)
        if token:
            return oidc.IdentityToken(token.strip(), self._client_id)
        if not sys.stdin.isatty():
            raise PinfoldError(
                "there is no CI identity to sign with",
                "on GitHub Actions give the job `id-token: write`; elsewhere set"
                " SIGSTORE_ID_TOKEN, or pass --browser",
            )
        return None


def read_trusted_root(path: Path) -> Json:
    """From a trusted root file, or a client trust config, which holds one."""
    with _explained(f"{path} is not a Sigstore trusted root", "see docs/signing.md"):
        document = msgspec.json.decode(read_small_text(path, "the trusted root"), type=Json)
        root: Json = document.get("trustedRoot", document)
        verifier_for(root)
    return root


def public_trusted_root(offline: bool) -> Json:
    """Through Sigstore's update service; offline, the copy last seen or the one that ships."""
    with _explained(
        "cannot fetch Sigstore's public trust root",
        "pass --offline to use the copy that ships with Pinfold, or --trusted-root FILE",
    ):
        root = ClientTrustConfig.production(offline=offline).trusted_root
        return msgspec.json.decode(root._inner.to_json(), type=Json)


@contextmanager
def _explained(what: str, help: str) -> Iterator[None]:
    try:
        yield
    except PinfoldError:
        raise
    except Exception as error:  # sigstore's errors share no base, and some have no text
        cause = str(error) or str(error.__cause__ or "") or type(error).__name__
        raise PinfoldError(f"{what}: {' '.join(cause.split())[:300]}", help) from None
