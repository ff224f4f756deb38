import os
from itertools import islice
from typing import Annotated

import typer

from pinfold.journal_options import Agent, Since, parse_when
from pinfold.options import AsJson, example, new_command
from pinfold.output import moment, print_json, print_table, say
from pinfold_runtime.core.units import parse_duration
from pinfold_runtime.host.home import Host

app = new_command("See and undo what agents did in their folders.")

Limit = Annotated[int, typer.Option(min=1, metavar="N", help="Show the newest N.")]


@app.command(epilog=example("pinfold files trash --agent research-bot"))
def trash(caller: Agent = None, limit: Limit = 100, as_json: AsJson = False) -> None:
    """List the deleted and overwritten files that can be restored, newest first."""
    from pinfold_runtime.files.trash import Trash

    items = list(islice((i for i in Trash(Host()).items() if caller in (None, i.caller)), limit))
    if as_json:
        print_json(items)
    elif items:
        rows = [
            (
                i.id,
                moment(i.time),
                i.caller,
                i.cause,
                i.size if i.kind == "file" else i.kind,
                i.path,
            )
            for i in items
        ]
        print_table(("ID", "WHEN", "BY", "WHAT", "BYTES", "PATH"), rows)
        say(f"\nTo put one back: pinfold files restore {items[0].id}")
    else:
        say("The trash is empty.")


@app.command(epilog=example("pinfold files restore 1a2f6c0e9d43b7c --to /tmp/old.txt"))
def restore(
    id: Annotated[str, typer.Argument(help="From `pinfold files trash`.")],
    to: Annotated[
        str | None, typer.Option(metavar="PATH", help="Put it here. Default: where it was.")
    ] = None,
) -> None:
    """Put an item of the trash back. A file that is in its place goes to the trash."""
    from pinfold_runtime.files.trash import Trash

    path, displaced = Trash(Host()).restore(id, to)
    say(f"Restored {path}", "green")
    if displaced:
        say(f"The file that was there is in the trash, as {displaced.id}")


@app.command(epilog=example("pinfold files purge --older-than 7d"))
def purge(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 7d. 0s is everything.")],
) -> None:
    """Remove items from the trash for good. After 30 days they go by themselves."""
    from pinfold_runtime.files.trash import Trash
    from pinfold_runtime.report.words import counted

    say(f"Removed {counted(Trash(Host()).purge(parse_duration(older_than)), 'item')}.")


@app.command(epilog=example("pinfold files audit --path /srv/project --changes --since 24h"))
def audit(
    caller: Agent = None,
    path: Annotated[
        str | None, typer.Option("--path", metavar="PATH", help="Only this file or folder.")
    ] = None,
    since: Since = None,
    changes: Annotated[bool, typer.Option("--changes", help="Leave out reading.")] = False,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Show who read, changed or was refused which file, newest first."""
    from pinfold_runtime.files.audit import actions, only
    from pinfold_runtime.host.journal.query import Reader

    found = actions(Reader(Host()), caller, parse_when(since))
    shown = list(islice(only(found, path and os.path.abspath(path), changes), limit))
    if as_json:
        print_json(shown)
    elif shown:
        rows = [(moment(a.time), a.caller, a.action, a.outcome, a.paths, a.why) for a in shown]
        print_table(("WHEN", "BY", "ACTION", "OUTCOME", "PATH", "NOTE"), rows)
    else:
        say("The journal has no such use of `files`.")
