"""Reading an export: a folder with each chain as JSON Lines, a page, and their signature.

Where records were pruned or filtered out, one line of kind `omitted` gives the number and hash
of the last of them, so that the chain can be followed across.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.journal.attestation import unverified_manifest
from pinfold_runtime.host.journal.query import Filter
from pinfold_runtime.host.journal.records import UNREADABLE, Head, Record, decode_record

PAGE_FILE = "report.html"
SIGNATURE_FILE = "signature.sigstore.json"
LONGEST_LINE = 512 << 20  # a whole result of the largest size, with every byte escaped

_OMISSION = re.compile(rb'\{"seq":([0-9]{1,12}),"kind":"omitted","hash":"([0-9a-f]{64})"\}')


def omission(head: Head) -> bytes:
    return b'{"seq":%d,"kind":"omitted","hash":"%b"}' % (head.seq, head.hash.encode())


def read_omission(line: bytes) -> Head | None:
    found = _OMISSION.fullmatch(line)
    return Head(int(found[1]), found[2].decode()) if found else None


def read_export(path: Path, kind: str | None = None) -> Iterator[Record]:
    """The records of an export's folder or of one of its files, host by host, oldest first.

    Nothing is verified. With `kind`, the other records are skipped unparsed.
    """
    files = sorted(path.glob("journal*.jsonl")) if path.is_dir() else [path]
    if not files:
        raise _not_an_export(f"{path} holds no journal")
    wanted = (kind or "").encode()
    for file in files:
        for number, line in enumerate(lines_of(file), 1):
            if not line or (wanted not in line and number > 1):
                continue
            try:
                record = decode_record(line)
            except UNREADABLE as error:
                raise _not_an_export(f"{file}:{number}: not a journal record: {error}") from None
            if record.kind == kind or (kind is None and record.kind != "omitted"):
                yield record


def export_filter(path: Path) -> Filter | None:
    """The filter that an export claims to be made with. None for a file that stands alone."""
    signature = (path if path.is_dir() else path.parent) / SIGNATURE_FILE
    return unverified_manifest(signature).filter if signature.exists() else None


def lines_of(path: Path) -> Iterator[bytes]:
    """Without their ends, and without the mark that some editors put first."""
    try:
        with path.open("rb") as file:
            line = file.readline(LONGEST_LINE).removeprefix(codecs.BOM_UTF8)
            while line:
                yield line.rstrip()
                line = file.readline(LONGEST_LINE)
    except OSError as error:
        raise PinfoldError(f"cannot read {path}: {error.strerror}", "check the path") from None


def _not_an_export(message: str) -> PinfoldError:
    return PinfoldError(message, "give a folder that `pinfold journal export` wrote")
