"""What a host tells the console, and what it hears back."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from pinfold_runtime.host.approvals.model import Approval, EarlierRun, Moment, Vote
from pinfold_runtime.report.quarantine import Export

MAX_REPORT_BYTES = 48 << 20
MAX_WAITING = 500
QUIET_SECONDS = 30  # the longest pause between two reports

Name = Annotated[str, Meta(max_length=256)]
Text = Annotated[str, Meta(max_length=2000)]
Number = Annotated[int, Meta(ge=0, lt=2**62)]


class JournalHead(Struct, frozen=True):
    chain: Name
    seq: Number
    hash: Name


class SeenDrift(Struct, frozen=True):
    key: Annotated[str, Meta(pattern=r"\A[0-9a-f]{24}\Z")]  # the same wherever it is seen
    server: Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_.-]{0,99}\Z")]
    since: Moment
    summary: Text


class Standing(Struct, frozen=True, kw_only=True):
    """Where one host stands."""

    name: Name
    account: Name = ""
    policy: Name | None = None
    serial: Number | None = None
    commit: Name | None = None
    digest: Name | None = None
    problem: Text | None = None  # why it allows nothing
    synced: Moment | None = None
    sync_error: Text | None = None
    journal: JournalHead | None = None
    drifts: Annotated[tuple[SeenDrift, ...], Meta(max_length=1000)] = ()
    holds: Annotated[tuple[Name, ...], Meta(max_length=1000)] = ()


class Report(Struct, frozen=True, kw_only=True):
    """A call or a listing is sent whole only until the console says that it knows it."""

    version: Literal[1]
    token: Annotated[str, Meta(min_length=32, max_length=64)]  # only this host has it
    standing: Standing
    waiting: Annotated[list[Name], Meta(max_length=MAX_WAITING)] = []
    new_calls: Annotated[list[Approval], Meta(max_length=MAX_WAITING)] = []
    earlier_runs: dict[str, EarlierRun] = {}  # by waiting call; one can come while it waits
    new_listings: dict[str, Export] = {}  # by drift key


class Reply(Struct, frozen=True):
    votes: dict[str, tuple[Vote, ...]]  # for each call that the console knows
    lapsed: list[str]  # calls that it will never approve
    wanted_listings: list[str]
