import io
import struct
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold_runtime.core import bundle as format
from pinfold_runtime.core.bundle import pack, unpack
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.core.trust import verify
from tests.release.bundles import KEY, signed, trust_of, unsigned

GOOD = signed()


def zipped(*files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return buffer.getvalue()


def patched(data, offset, value):
    """With bytes of the first index entry changed."""
    at = data.index(b"PK\1\2") + offset
    return data[:at] + value + data[at + len(value) :]


def test_equal_builds_are_equal_files_that_unzip_reads():
    assert pack(unsigned()) == pack(unsigned())
    archive = zipfile.ZipFile(io.BytesIO(GOOD))
    assert archive.namelist() == ["policy.json", "statement.json", "signature-1.sigstore.json"]
    assert archive.read("policy.json") == unsigned().policy


POLICY = ("policy.json", "{}")
HOSTILE = {
    "empty": (b"", "it is empty"),
    "a page": (b"<html>", "not a zip"),
    "no policy": (zipped(("statement.json", "{}")), "no policy.json"),
    "two policies": (zipped(POLICY, POLICY), "two files of one name"),
    "another case": (zipped(POLICY, ("Policy.json", "")), "unknown file"),
    "a way out": (zipped(POLICY, ("../signature-1.sigstore.json", "")), "unknown file"),
    "a name cut at NUL": (zipped(("policy.jsonXY", "")).replace(b"XY", b"\0Y"), "unknown file"),
    "two zips in one": (zipped(POLICY) + GOOD, "other data comes before"),
    "thousands of files": (zipped(POLICY, *((str(n), "") for n in range(3000))), "too many"),
    "too many signatures": (
        zipped(POLICY, *((f"signature-{n}.sigstore.json", "") for n in range(17))),
        "too many",
    ),
    "a huge signature": (zipped(POLICY, ("signature-1.sigstore.json", bytes(1 << 20))), "larger"),
    "a huge policy": (patched(zipped(POLICY), 24, struct.pack("<I", 1 << 30)), "larger"),
    "a size that lies": (
        patched(zipped(("policy.json", bytes(1 << 22))), 24, struct.pack("<I", 2)),
        "damaged",
    ),
    "bzip2": (zipped(POLICY, method=zipfile.ZIP_BZIP2), "another method"),
    "encrypted": (patched(zipped(POLICY), 8, b"\1"), "damaged"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_zip_is_refused_with_the_reason(case):
    data, reason = HOSTILE[case]
    with pytest.raises(BundleRefused, match=reason):
        unpack(data)


def test_a_file_over_the_limit_is_refused():
    with pytest.raises(BundleRefused, match="larger than 64 MiB"):
        unpack(GOOD + bytes(format.MAX_BUNDLE_SIZE))


def test_a_bundle_cut_anywhere_is_refused():
    for size in range(len(GOOD)):
        with pytest.raises(BundleRefused):
            unpack(GOOD[:size])


def is_refused_or_unchanged(files):
    try:
        bundle = files()
        verified = verify(bundle.policy, bundle.signatures, trust_of(KEY), None)
    except BundleRefused:
        return True
    return bundle.policy == unsigned().policy and verified.release.serial == 100


def test_no_changed_byte_of_the_file_changes_what_is_believed():
    for at in range(len(GOOD)):
        for flip in (0x01, 0xFF):
            data = GOOD[:at] + bytes([GOOD[at] ^ flip]) + GOOD[at + 1 :]
            assert is_refused_or_unchanged(lambda data=data: unpack(data))


@settings(max_examples=300)
@given(st.integers(0, 800), st.integers(0, 8), st.binary(max_size=8))
def test_no_edit_of_a_signature_changes_what_is_believed(at, removed, added):
    good = unpack(GOOD)
    edited = good.signatures[0][:at] + added + good.signatures[0][at + removed :]
    assert is_refused_or_unchanged(lambda: format.Bundle(good.policy, b"", (edited,)))
