"""Writing an export. Only a chain that verifies is signed."""

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.journal.attestation import Exported, Manifest, Sign, attest
from pinfold_runtime.host.journal.blocks import keys_of
from pinfold_runtime.host.journal.checking import ChainCheck, checked_pages
from pinfold_runtime.host.journal.exports import PAGE_FILE, SIGNATURE_FILE, omission
from pinfold_runtime.host.journal.page import Digest, render_page
from pinfold_runtime.host.journal.query import Filter, Reader
from pinfold_runtime.host.journal.records import Head, stated_hash
from pinfold_runtime.host.journal.store import Chain


def export(reader: Reader, where: Filter, folder: Path, sign: Sign, signer: str) -> Manifest:
    """The folder appears whole or not at all, private to its owner."""
    try:
        folder = folder.resolve()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} already exists", "name a new folder with --output")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as temporary:
            draft = Path(temporary) / "draft"
            draft.mkdir(mode=0o700)
            manifest = _write(reader, where, draft, sign, signer)
            if folder.exists():
                folder.rmdir()
            draft.rename(folder)
    except OSError as error:
        raise PinfoldError(
            f"cannot write {folder}: {error.strerror}", "check the path and the disk's free space"
        ) from None
    return manifest


def _write(reader: Reader, where: Filter, folder: Path, sign: Sign, signer: str) -> Manifest:
    if not (chains := reader.chains(where.host)):
        raise PinfoldError("the journal is empty", "export it once it has records")
    manifest, digest, files = Manifest([], where), Digest(), {}
    for chain in chains:
        name = "journal.jsonl" if len(chains) == 1 else f"journal-{chain.number}.jsonl"
        check, count = ChainCheck(chain.id, chain.host), digest.count
        files[name] = _write_file(folder / name, _chunks(reader, chain, check, where, digest))
        report = check.report()
        if report.faults:
            raise PinfoldError(
                f"the journal of {chain.host} does not verify: {report.faults[0].message}",
                "see `pinfold journal verify`; nothing was exported",
            )
        extent = chain.id, chain.host, report.first, report.head.seq, report.head.hash
        manifest.chains.append(Exported(*extent, name, digest.count - count))
    page = render_page(manifest, digest, signer).encode()
    files[PAGE_FILE] = _write_file(folder / PAGE_FILE, iter([page]))
    (folder / SIGNATURE_FILE).write_bytes(attest(manifest, files, sign) + b"\n")
    return manifest


def _chunks(
    reader: Reader, chain: Chain, check: ChainCheck, where: Filter, digest: Digest
) -> Iterator[bytes]:
    is_wanted, omitted = where.matcher(), None
    for number, page in enumerate(checked_pages(reader, chain, check)):
        keys = keys_of([line for _, line in page])
        if check.faults or len(keys) != len(page):
            check.fault(page[0][0], f"a record near {page[0][0]} cannot be read")
            return
        lines = [omission(check.skipped)] if number == 0 and check.skipped.seq else []
        for line, key in zip(page, keys, strict=True):
            if not is_wanted(key):
                omitted = line
                continue
            if omitted:
                lines.append(_omit(*omitted))
                omitted = None
            lines.append(line[1])
            digest.add(chain.host, key, line)
        yield b"\n".join([*lines, b""])
    if omitted:
        yield _omit(*omitted) + b"\n"


def _omit(seq: int, line: bytes) -> bytes:
    return omission(Head(seq, stated_hash(line).decode()))


def _write_file(path: Path, chunks: Iterator[bytes]) -> str:
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()
