"""The bundle file: a zip of `policy.json`, an unsigned statement, and one file per signature."""

import io
import re
import zipfile
import zlib

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import POLICY_FILE, BundleRefused

STATEMENT_FILE = "statement.json"
MAX_BUNDLE_SIZE = 64 << 20
MAX_POLICY_SIZE = 128 << 20
MAX_SIGNATURE_SIZE = 256 << 10
MAX_SIGNATURES = 16

_SIGNATURE_FILE = re.compile(r"signature-[0-9]{1,3}\.sigstore\.json")
_FILE_HEADER = b"PK\x03\x04"
_INDEX_HEADER = b"PK\x01\x02"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


class Bundle(Struct, frozen=True):
    """The files of a bundle. None of them is parsed or believed yet."""

    policy: bytes
    statement: bytes  # what `sign` completes; hosts ignore it
    signatures: tuple[bytes, ...] = ()


def pack(bundle: Bundle) -> bytes:
    if len(bundle.signatures) > MAX_SIGNATURES:
        raise PinfoldError(
            f"a bundle holds at most {MAX_SIGNATURES} signatures", "build it anew and sign that"
        )
    files = {POLICY_FILE: bundle.policy, STATEMENT_FILE: bundle.statement}
    for number, signature in enumerate(bundle.signatures, 1):
        files[f"signature-{number}.sigstore.json"] = signature
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)  # dated 1980, so that equal builds give equal files
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    if len(bundle.policy) > MAX_POLICY_SIZE or buffer.tell() > MAX_BUNDLE_SIZE:
        raise PinfoldError("the policy is too large for a bundle", "split it into several policies")
    return buffer.getvalue()


def unpack(data: bytes) -> Bundle:
    if len(data) > MAX_BUNDLE_SIZE:
        raise _malformed(f"it is larger than {MAX_BUNDLE_SIZE >> 20} MiB")
    if not data.startswith(_FILE_HEADER):
        raise _malformed("it is not a zip file" if data else "it is empty")
    # zipfile parses the whole index at once, which takes seconds for a million empty files.
    if data.count(_INDEX_HEADER) > 4 * MAX_SIGNATURES:
        raise _malformed("it holds too many files")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_index(archive.infolist())
            files = {member.filename: _read(archive, member) for member in archive.infolist()}
    except _ZIP_FAULTS:
        raise _malformed("it is cut short or damaged") from None
    return Bundle(files.pop(POLICY_FILE), files.pop(STATEMENT_FILE, b""), tuple(files.values()))


def _check_index(members: list[zipfile.ZipInfo]) -> None:
    """Leave no room for `unzip` to show a reviewer another policy than the host reads."""
    names = [member.filename for member in members]
    if POLICY_FILE not in names:
        raise _malformed(f"it holds no {POLICY_FILE}")
    if len(set(names)) < len(names):
        raise _malformed("it holds two files of one name")
    if len(set(names) - {POLICY_FILE, STATEMENT_FILE}) > MAX_SIGNATURES:
        raise _malformed("it holds too many files")
    if min(member.header_offset for member in members) != 0:
        raise _malformed("other data comes before its first file")
    for member in members:
        name = member.orig_filename
        is_known = name in (POLICY_FILE, STATEMENT_FILE) or _SIGNATURE_FILE.fullmatch(name)
        if not is_known or name != member.filename:
            raise _malformed(f'it holds the unknown file "{name[:80]}"')


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    limit = MAX_POLICY_SIZE if member.filename == POLICY_FILE else MAX_SIGNATURE_SIZE
    if member.file_size > limit:
        raise _malformed(f"its {member.filename} is larger than {limit:,} bytes")
    # Only for these two does zipfile stop inflating at the size that is asked for.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _malformed(f"its {member.filename} is compressed with another method than deflate")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _malformed(reason: str) -> BundleRefused:
    return BundleRefused(
        f"this is not a usable bundle: {reason}", "fetch it again, or make one with `pinfold build`"
    )
