"""An OCI registry, through oras. A bundle is an artifact with one layer."""

import io
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import oras.provider
import requests
from msgspec import Struct
from requests.adapters import BaseAdapter

from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.values import Json, sha256
from pinfold_runtime.host.channels.base import (
    BUNDLE_FILE,
    ChannelError,
    NothingPublished,
    ReadCredential,
)
from pinfold_runtime.host.channels.web import (
    authorization,
    check_not_inward,
    is_local,
    request,
    unexpected,
)
from pinfold_runtime.host.placeholders import origin_of

BUNDLE_TYPE = "application/vnd.pinfold.bundle.v1+zip"
_MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
_EMPTY_TYPE = "application/vnd.oci.empty.v1+json"
_REFERENCE = re.compile(
    r"(?P<registry>[^/@]*[.:][^/@]*)(/[a-z0-9][a-z0-9._-]*)+"
    r"(:[A-Za-z0-9_][A-Za-z0-9._-]{0,127})?(@sha256:[0-9a-f]{64})?"
)


class _Layer(Struct, rename="camel"):
    media_type: str
    digest: str


class _Manifest(Struct):
    layers: tuple[_Layer]


def registry_origin(reference: str) -> str:
    if not (found := _REFERENCE.fullmatch(reference)):
        raise UsageError(
            f'"{reference[:200]}" does not name an artifact in a registry',
            "write oci://REGISTRY/NAME:TAG, with the name in lower case",
        )
    secure = origin_of(f"https://{found['registry']}")
    return origin_of(f"http://{found['registry']}") if is_local(secure) else secure


class RegistryChannel:
    def __init__(self, reference: str, credential: ReadCredential, time_limit: float) -> None:
        self.name = f"oci://{reference}"
        self._reference = reference
        self._credential = credential
        self._time_limit = time_limit
        self._etag = ""
        self._bundle = b""

    def fetch(self) -> bytes:
        with self._client() as (client, container):
            headers = {"Accept": _MANIFEST_TYPE}
            if self._etag:
                headers["If-None-Match"] = self._etag
            url = f"{client.prefix}://{container.manifest_url()}"
            answer = client.do_request(url, headers=headers)
            if answer.status_code == 304 and self._etag:
                return self._bundle
            if answer.status_code == 404:
                raise NothingPublished(self.name)
            digest = self._layer_in(self._checked(answer).content, container.digest)
            if digest != sha256(self._bundle):
                bundle = self._checked(client.get_blob(container, digest)).content
                if sha256(bundle) != digest:
                    raise ChannelError(f"the download from {self.name} is damaged", "try again")
                self._bundle = bundle
            self._etag = answer.headers.get("ETag", "")
            return self._bundle

    def store(self, data: bytes) -> None:
        with self._client() as (client, container), tempfile.TemporaryDirectory() as folder:
            if container.digest:
                raise UsageError("a digest cannot be published to", "give a tag")

            def upload(media_type: str, content: bytes) -> Json:
                layer = {"mediaType": media_type, "size": len(content), "digest": sha256(content)}
                (path := Path(folder, "blob")).write_bytes(content)
                self._checked(client.upload_blob(str(path), container, layer))
                return layer

            title = {"annotations": {"org.opencontainers.image.title": BUNDLE_FILE}}
            manifest = {
                "schemaVersion": 2,
                "mediaType": _MANIFEST_TYPE,
                "artifactType": BUNDLE_TYPE,
                "config": upload(_EMPTY_TYPE, b"{}"),
                "layers": [upload(BUNDLE_TYPE, data) | title],
            }
            self._checked(client.upload_manifest(manifest, container))

    @contextmanager
    def _client(self) -> Iterator[tuple["_Client", Any]]:
        origin = registry_origin(self._reference)
        client = _Client(self.name, origin, self._credential(), time.monotonic() + self._time_limit)
        try:
            container = client.get_container(self._reference)
            if not client.credential:
                client.auth.load_configs(container)  # what `docker login` stored
            yield client, container
        except (ValueError, AttributeError, KeyError, TypeError, RecursionError, OSError) as error:
            raise ChannelError(
                f"cannot use {self.name}: {str(error)[:200]}",
                "check that it is an OCI registry, and that Docker's config.json is valid",
            ) from None

    def _checked(self, answer: requests.Response) -> requests.Response:
        if answer.status_code not in (200, 201, 202):
            raise unexpected(self.name, answer.status_code)
        return answer

    def _layer_in(self, manifest: bytes, pinned: str | None) -> str:
        if pinned and sha256(manifest) != pinned:
            raise ChannelError(f"{self.name} answered with another manifest", "check the registry")
        try:
            (layer,) = msgspec.json.decode(manifest, type=_Manifest).layers
        except (ValueError, RecursionError):
            layer = _Layer("", "")
        if layer.media_type != BUNDLE_TYPE or not re.fullmatch("sha256:[0-9a-f]{64}", layer.digest):
            raise ChannelError(
                f"{self.name} answered with something else than a Pinfold bundle",
                "check the address; if a login page is in the way, sign in to the network",
            )
        return layer.digest


class _Client(oras.provider.Registry):  # type: ignore[misc]
    """oras sets no time or size limit, retries for two minutes, and knows one way to sign in."""

    def __init__(self, name: str, origin: str, credential: str, deadline: float) -> None:
        super().__init__(insecure=origin.startswith("http:"))
        self.credential = credential
        self._name = name
        self._origin = origin
        self._authorization = ""
        self.session.trust_env = False
        for scheme in ("http://", "https://"):
            self.session.mount(scheme, _Bounded(origin, deadline))
        if ":" in credential:
            self.auth.set_basic_auth(*credential.split(":", 1))
        elif credential:
            self._authorization = authorization(credential)

    def do_request(
        self, url: str, method: str = "GET", headers: Json | None = None, **options: Any
    ) -> requests.Response:
        is_registry = origin_of(url) == self._origin  # an upload may be sent on to a file store

        def send() -> requests.Response:
            signed = {"Authorization": self._authorization} if self._authorization else {}
            sent = {**(headers or {}), **(signed if is_registry else {})}
            answer: requests.Response = self.session.request(
                method, url, headers=sent, allow_redirects=False, **options
            )
            return answer

        answer = send()
        if answer.status_code == 401 and is_registry and self._meet_challenge(answer):
            answer = send()
        if answer.status_code in (401, 403) and method != "HEAD":
            raise unexpected(self._name, answer.status_code)
        return answer

    def _meet_challenge(self, answer: requests.Response) -> bool:
        challenge = answer.headers.get("WWW-Authenticate", "").lower()
        if challenge.startswith("bearer"):
            headers, _ = self.auth.authenticate_request(answer, {}, refresh=True)
            self._authorization = headers.get("Authorization", "")
        elif basic := getattr(self.auth, "_basic_auth", None):
            self._authorization = f"Basic {basic}"
        return bool(self._authorization)


class _Bounded(BaseAdapter):
    """Sends the requests of oras under the limits of the web channel."""

    def __init__(self, origin: str, deadline: float) -> None:
        self._origin = origin
        self._deadline = deadline

    def send(self, prepared: Any, *_: Any, **__: Any) -> requests.Response:  # type: ignore[override]
        check_not_inward(self._origin, prepared.url)
        answer = request(
            prepared.method, prepared.url, prepared.headers, prepared.body, self._deadline
        )
        response = requests.Response()
        response.status_code, response.raw = answer.status, io.BytesIO(answer.body)
        response.request, response.url = prepared, prepared.url
        response.headers.update(answer.headers)
        return response
