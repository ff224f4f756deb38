"""`pinfold journal`: what happened on this host, and the proof of it."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer
from msgspec import structs

from pinfold import journal_options as o
from pinfold import journal_screens as screens
from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, say
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import parse_duration, parse_size
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import upkeep
from pinfold_runtime.host.journal.query import Filter, Reader
from pinfold_runtime.host.journal.settings import read_settings

app = new_command("Read, verify, export and prune the record of every decision.")

_FOLLOW_EVERY = 0.2


@app.command(
    "list",
    epilog=example(
        "pinfold journal list --agent release-bot --decision deny --since 2h",
        "pinfold journal list --follow",
    ),
)
def list_records(
    agent: o.Agent = None,
    server: o.Server = None,
    tool: o.Tool = None,
    decision: o.Decision = None,
    kind: o.Kind = None,
    rule: o.Rule = None,
    since: o.Since = None,
    until: o.Until = None,
    host: o.OnlyHost = None,
    limit: o.Limit = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing. With --json, as JSON Lines.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the latest records, oldest first."""
    reader = Reader(Host())
    where = o.filter_of(agent, server, tool, decision, since, until, host, kind=kind, rule=rule)
    limit, now = o.limit_of(limit, as_json), reader.now()
    page = reader.page(where, limit, reader.up_to(now)) if limit else None
    records = page.records[::-1] if page else reader.records(where, cursor=reader.up_to(now))
    show = screens.RecordTable(reader.database.shared).print
    if as_json:
        show = screens.print_json_lines if follow else screens.print_json_array
    show(records)
    if follow:
        with suppress(KeyboardInterrupt):
            while True:
                records, now = reader.newer(where, now)
                show(records)
                time.sleep(0 if records else _FOLLOW_EVERY)
    elif page and page.older:
        print(f"These are the latest {limit:,}. `--limit 0` gives all.", file=sys.stderr)
    elif page and not page.records and not as_json:
        screens.print_no_match(where)


@app.command(epilog=example("pinfold journal connections --agent release-bot"))
def connections(
    agent: o.Agent = None,
    since: o.Since = None,
    until: o.Until = None,
    host: o.OnlyHost = None,
    limit: o.Limit = None,
    as_json: AsJson = False,
) -> None:
    """Show the latest connections of clients, oldest first."""
    where = o.filter_of(agent, None, None, None, since, until, host)
    found = Reader(Host()).connections(where, o.limit_of(limit, as_json) or sys.maxsize)[::-1]
    if as_json:
        print_json(found)
    elif found:
        screens.print_connections(found)
    else:
        say("No connection matches.")


@app.command(epilog=example("pinfold journal show 1042"))
def show(
    id: Annotated[
        str, typer.Argument(metavar="ID", help="A record's number, or a call's or connection's id.")
    ],
    host: o.OnlyHost = None,
    as_json: AsJson = False,
) -> None:
    """Show one call in full, or all that one connection did."""
    reader = Reader(Host())
    story = reader.story(id.strip(), host)
    records = [story] if not isinstance(story, Filter) else reader.records(story)
    if as_json:
        screens.print_json_array(records)
    elif isinstance(story, Filter) and story.connection:
        screens.RecordTable(reader.database.shared).print(records)
    else:
        screens.print_records(records)


@app.command(
    epilog=example(
        "pinfold journal verify --anchor anchors.jsonl",
        "pinfold journal verify report --key journal.pub",
    )
)
def verify(
    export: Annotated[
        Path | None,
        typer.Argument(
            metavar="[EXPORT]", help="An export's folder. Default: this host's journal."
        ),
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE.pub", help="The signer's public key. Default: this host's own."),
    ] = None,
    anchor: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Anchors that it must agree with.")
    ] = None,
    host: o.OnlyHost = None,
    as_json: AsJson = False,
) -> None:
    """Check that no record was edited, dropped or reordered."""
    from pinfold_runtime.host.journal import verifying

    if export and host:
        raise UsageError("an export is verified whole", "leave out --host")
    if key and not (export or anchor):
        raise UsageError("--key has nothing to check", "name an export, or add --anchor FILE")
    anchors = verifying.read_anchors(anchor, o.public_key(Host(), key)) if anchor else []
    if export:
        verdict = verifying.verify_export(export, o.public_key(Host(), key), anchors)
    else:
        verdict = verifying.verify_journal(Reader(Host()), anchors, host)
    print_json(verdict) if as_json else screens.print_verdict(verdict)
    if not verdict.ok:
        raise PinfoldError(
            f"the {'export' if export else 'journal'} does not verify",
            "keep it as it is, and compare it with a backup or an earlier export",
        )


@app.command("export", epilog=example("pinfold journal export -o report --since 30d"))
def export_records(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    key: o.PrivateKey = None,
    agent: o.Agent = None,
    server: o.Server = None,
    tool: o.Tool = None,
    decision: o.Decision = None,
    since: o.Since = None,
    until: o.Until = None,
    host: o.OnlyHost = None,
    as_json: AsJson = False,
) -> None:
    """Write a signed report: the records as JSON Lines, and a page to read."""
    from pinfold_runtime.host.journal.exporting import export
    from pinfold_runtime.host.journal.exports import PAGE_FILE

    where = o.filter_of(agent, server, tool, decision, since, until, host)
    signer = o.signing_key(Host(), key)
    manifest = export(Reader(Host()), where, output, signer.sign, signer.public.name)
    public = key.with_suffix(".pub") if key else o.own_public_key(Host())
    if as_json:
        print_json({"folder": str(output), "public_key": str(public), **structs.asdict(manifest)})
        return
    count = sum(chain.records for chain in manifest.chains)
    say(f"Exported {screens.counted(count)}, signed with {signer.public.name}.", "green")
    say(f"  read    {output / PAGE_FILE}")
    say(f"  verify  pinfold journal verify {output} --key {public}")


@app.command("anchor", epilog=example("pinfold journal anchor >> /mnt/elsewhere/anchors.jsonl"))
def print_anchor(key: o.PrivateKey = None, as_json: AsJson = False) -> None:
    """Print the journal's head, signed, as one line of JSON. Keep it on another machine."""
    from pinfold_runtime.host.journal.attestation import anchor

    if not (heads := Reader(Host()).heads()):
        raise PinfoldError("the journal is empty", "anchor it once it has records")
    signer = o.signing_key(Host(), key)
    print(anchor(heads, signer.sign).decode())
    if not as_json:
        screens.note_anchored(heads, signer.public.name)


@app.command(epilog=example("pinfold journal prune --before 90d"))
def prune(
    before: Annotated[
        str | None,
        typer.Option("--before", "--older-than", metavar="WHEN", help="Such as 90d or 2027-01-01."),
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Keep at most this much, such as 100MB.")
    ] = None,
    host: o.OnlyHost = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete the oldest records for good. The rest still verifies."""
    if before is None and max_size is None:
        raise UsageError("say what to prune", "give --before WHEN or --max-size SIZE")
    size = None if max_size is None else parse_size(max_size)
    count = upkeep.prune(Host(), o.parse_when(before), size, only_host=host, dry_run=dry_run)
    if as_json:
        print_json({"records": count, "dry_run": dry_run})
    else:
        say(f"{'Would prune' if dry_run else 'Pruned'} {screens.counted(count)}.")


@app.command("settings", epilog=example("pinfold journal settings --retention 90d --results whole"))
def show_or_change_settings(
    results: Annotated[
        Literal["start", "whole"] | None, typer.Option(help="How much of each result to keep.")
    ] = None,
    retention: Annotated[
        str | None, typer.Option(metavar="AGE|none", help="Prune records older than this.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE|none", help="Prune the oldest beyond this.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or change how much the journal keeps. Running enforcers follow."""
    settings = before = read_settings(Reader(Host()).database)
    if results is not None:
        settings = structs.replace(settings, whole_results=results == "whole")
    if retention is not None:
        age = None if retention == "none" else parse_duration(retention)
        settings = structs.replace(settings, retention=age)
    if max_size is not None:
        size = None if max_size == "none" else parse_size(max_size)
        settings = structs.replace(settings, max_size=size)
    if settings != before:
        upkeep.change_settings(Host(), settings)
    print_json(settings) if as_json else screens.print_settings(settings)
