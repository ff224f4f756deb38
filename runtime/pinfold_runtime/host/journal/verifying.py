"""Verifying a host's journal or an export of one, against anchors if there are any."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.trust import Key
from pinfold_runtime.host.journal.attestation import Anchor, Exported, Manifest, read_statements
from pinfold_runtime.host.journal.checking import ChainCheck, Fault, Report, check_chain
from pinfold_runtime.host.journal.exports import SIGNATURE_FILE, lines_of, read_omission
from pinfold_runtime.host.journal.query import Extent, Reader
from pinfold_runtime.host.journal.records import Head


class Verdict(Struct):
    ok: bool
    chains: list[Report]
    faults: list[Fault]  # those of no one chain
    export: Manifest | None = None


def read_anchors(paths: Iterable[Path], key: Key) -> list[Extent]:
    return [
        chain
        for path in paths
        for statement in read_statements(path, Anchor, key)
        for chain in statement.predicate.chains
    ]


def verify_journal(reader: Reader, anchors: Sequence[Extent], host: str | None = None) -> Verdict:
    heads = _heads_by_chain(anchors)
    reports = [check_chain(reader, chain, heads[chain.id]) for chain in reader.chains(host)]
    return _verdict(reports, _unused(anchors, reports, all_hosts=host is None))


def verify_export(path: Path, key: Key, anchors: Sequence[Extent]) -> Verdict:
    """`path` is the export's folder, or one of the files that were signed with it."""
    folder = path.parent if path.is_file() else path
    statement = read_statements(folder / SIGNATURE_FILE, Manifest, key)[0]
    manifest, heads = statement.predicate, _heads_by_chain(anchors)
    digests = {subject.name: subject.digest.get("sha256") for subject in statement.subject}
    if path != folder and path.name not in (SIGNATURE_FILE, *digests):
        raise PinfoldError(f"{path} is not part of the signed export", "name the export's folder")
    reports = [
        _check_file(folder / chain.file, chain, digests.pop(chain.file, None), heads[chain.chain])
        for chain in manifest.chains
    ]
    faults = _unused(anchors, reports, all_hosts=manifest.filter.host is None)
    for name, digest in digests.items():
        if _digest(lines_of(folder / name)) != digest:
            faults.append(Fault(None, f"{name} was altered after signing"))
    # `read_export` would take them for part of it.
    strangers = {file.name for file in folder.glob("journal*.jsonl")}
    for name in sorted(strangers - {chain.file for chain in manifest.chains}):
        faults.append(Fault(None, f"{name} is not part of the signed export"))
    return _verdict(reports, faults, manifest)


def _check_file(path: Path, chain: Exported, digest: str | None, anchors: list[Head]) -> Report:
    check, found = ChainCheck(chain.chain, chain.host, anchors), hashlib.sha256()
    for line in filter(None, lines_of(path)):
        found.update(line + b"\n")
        if omitted := read_omission(line):
            check.skip_to(omitted)
        else:
            check.take(line)
    check.must_reach(chain.seq)
    report = check.report()
    if not report.faults and found.hexdigest() != digest:
        if report.head.seq > chain.seq:
            check.fault(chain.seq + 1, f"record {chain.seq + 1} was added after signing")
        else:
            check.fault(None, f"{path.name} was rewritten after signing")
    return report


def _digest(lines: Iterable[bytes]) -> str:
    """As the file was written, whatever has happened to its line ends since."""
    digest = hashlib.sha256()
    for line in filter(None, lines):
        digest.update(line + b"\n")
    return digest.hexdigest()


def _heads_by_chain(anchors: Sequence[Extent]) -> defaultdict[str, list[Head]]:
    heads = defaultdict(list)
    for anchor in anchors:
        heads[anchor.chain].append(Head(anchor.seq, anchor.hash))
    return heads


def _unused(anchors: Sequence[Extent], reports: list[Report], all_hosts: bool) -> list[Fault]:
    present = {report.chain for report in reports}
    absent = {anchor.chain: anchor.host for anchor in anchors if anchor.chain not in present}
    if not all_hosts and any(anchor.chain in present for anchor in anchors):
        return []
    return [
        Fault(None, f"the anchor's journal ({chain}, of {host}) is not here: it was replaced")
        for chain, host in absent.items()
    ]


def _verdict(reports: list[Report], faults: list[Fault], export: Manifest | None = None) -> Verdict:
    return Verdict(not faults and not any(r.faults for r in reports), reports, faults, export)
