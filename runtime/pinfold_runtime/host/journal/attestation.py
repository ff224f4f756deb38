"""Signed statements about a journal: anchors, and the seal of an export.

They have the form of a bundle's signatures (in-toto in DSSE), under predicate types of their own.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec import Meta, Struct, field

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import Envelope, decode_signature, signed_bytes
from pinfold_runtime.core.trust import Key
from pinfold_runtime.host.home import account_name
from pinfold_runtime.host.journal.query import Extent, Filter
from pinfold_runtime.host.journal.records import UNREADABLE
from pinfold_runtime.host.reading import read_bounded

# Gives the Sigstore bundle for a statement.
Sign = Callable[[bytes], bytes]
FileName = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9-]*\.[a-z]+\Z")]
T = TypeVar("T", bound="Made")

_LARGEST_FILE = 64 << 20
_SPACE = re.compile(r"[\s\ufeff]*")


class Made(Struct, kw_only=True):
    time: float = field(default_factory=time.time)
    account: str = field(default_factory=account_name)


class Anchor(Made):
    chains: list[Extent]


class Exported(Extent):
    file: FileName
    records: int


class Manifest(Made):
    chains: list[Exported]
    filter: Filter


class Subject(Struct):
    name: FileName
    digest: dict[Literal["sha256"], str]


class Statement(Struct, Generic[T], rename="camel"):
    kind: str = field(name="_type")
    predicate_type: str
    subject: list[Subject]
    predicate: T


_TYPES: dict[type[Made], tuple[str, str]] = {
    Anchor: ("urn:pinfold:journal-anchor:v1", "anchor"),
    Manifest: ("urn:pinfold:journal-export:v1", "export"),
}


def attest(predicate: T, digests: dict[str, str], sign: Sign) -> bytes:
    subjects = [Subject(name, {"sha256": digest}) for name, digest in digests.items()]
    statement = Statement(
        "https://in-toto.io/Statement/v1", _TYPES[type(predicate)][0], subjects, predicate
    )
    return sign(msgspec.json.encode(statement))


def anchor(chains: Sequence[Extent], sign: Sign) -> bytes:
    heads = {f"chain-{chain.chain}.head": chain.hash for chain in chains}
    return attest(Anchor(list(chains)), heads, sign)


def read_statements(path: Path, kind: type[T], key: Key) -> list[Statement[T]]:
    """The statements in a file, which may be many one after another. `key` must have signed all."""
    envelopes = _envelopes(path, kind)
    try:
        for envelope in envelopes:
            message = signed_bytes(envelope.payload)
            key.public_key().verify(envelope.signatures[0].sig, message, ec.ECDSA(SHA256()))
    except InvalidSignature:
        raise PinfoldError(
            f"{path} was not signed by {key.name}, or was altered",
            "give the signer's public key with --key",
        ) from None
    return [_statement(envelope, kind, path) for envelope in envelopes]


def unverified_manifest(path: Path) -> Manifest:
    return _statement(_envelopes(path, Manifest)[0], Manifest, path).predicate


def _envelopes(path: Path, kind: type[Made]) -> list[Envelope]:
    data = read_bounded(path, _LARGEST_FILE, "the signed file")
    try:
        envelopes = [decode_signature(each).dsse_envelope for each in _documents(data)]
    except (ValueError, RecursionError) as error:
        raise _wrong_kind(path, kind, f"it is not JSON in UTF-8 ({error})") from None
    except PinfoldError:
        raise _wrong_kind(path, kind, "it holds no signature") from None
    if not envelopes:
        raise _wrong_kind(path, kind, "it is empty")
    return envelopes


def _statement(envelope: Envelope, kind: type[T], path: Path) -> Statement[T]:
    with suppress(*UNREADABLE):
        statement = msgspec.json.decode(envelope.payload, type=Statement[kind])  # type: ignore[valid-type]
        if statement.predicate_type == _TYPES[kind][0]:
            return statement
    raise _wrong_kind(path, kind, "it states something else")


def _wrong_kind(path: Path, kind: type[Made], cause: str) -> PinfoldError:
    what = _TYPES[kind][1]
    return PinfoldError(
        f"{path} is not a signed journal {what}: {cause}",
        f"use what `pinfold journal {what}` made, or upgrade Pinfold",
    )


def _documents(data: bytes) -> Iterator[bytes]:
    text, at = data.decode(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        _, at = json.JSONDecoder().raw_decode(text, space.end())
        yield text[space.end() : at].encode()
