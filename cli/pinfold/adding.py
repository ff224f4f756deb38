"""Probing new servers with a person at hand, for `server add`, `adopt` and `wrap`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer
from msgspec import Struct

from pinfold.edits import agrees, can_ask
from pinfold.output import say, styled
from pinfold.pin_report import print_result
from pinfold_compiler.importing.candidate import Candidate
from pinfold_compiler.importing.intake import Intake
from pinfold_compiler.importing.probe import Outcome, trial_endpoint
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.placeholders import secret_names
from pinfold_runtime.report.words import some_of


class Asking(Struct, frozen=True):
    sign_in: bool | None = None  # None: ask, if there is somebody to ask
    browser: bool = True


def try_out(
    intake: Intake, candidates: Sequence[Candidate], asking: Asking, fix_versions: bool = True
) -> list[Outcome]:
    """Probes them all, then offers to provide what each still needs."""
    with _waiting(f"starting {some_of([candidate.name for candidate in candidates], 4)}"):
        intake.prepare(candidates, fix_versions)
        outcomes = intake.probe(candidates)
    return [_provide(intake, *pair, asking) for pair in zip(candidates, outcomes, strict=True)]


def print_outcome(candidate: Candidate, outcome: Outcome) -> None:
    if outcome.pinned:
        print_result(outcome.pinned)
        if access := _access(candidate):
            say(f"  {access}")
        for name in candidate.secrets:
            say(f"  its secret goes to this host's store, as ${{secret:{name}}}")
        for note in candidate.notes:
            say(f"  warning: {note}")
        return
    message, help = obstacle(candidate, outcome)
    say(f"{candidate.name}: {outcome.status}", "red" if outcome.error else "yellow")
    if outcome.error:
        say(f"  error: {message}".replace("\n", "\n    "))
    if outcome.error and help:
        say(f"  help: {help}")


def obstacle(candidate: Candidate, outcome: Outcome) -> tuple[str, str]:
    """Why the server is not ready, and the next step."""
    if outcome.error:
        return outcome.error.message, outcome.error.help
    if outcome.missing:
        steps = " and ".join(f"`pinfold secret set {name}`" for name in outcome.missing)
    else:
        steps = f"`pinfold auth {candidate.name}`"
    return f"{candidate.name} {outcome.status}", f"run {steps}"


def _provide(intake: Intake, candidate: Candidate, outcome: Outcome, asking: Asking) -> Outcome:
    """A client's secret can be followed by a sign-in, so there may be two rounds."""
    if outcome.status == "needs a key":
        name = intake.secret_name(candidate, "authorization")
        header = {"Authorization": f"Bearer ${{secret:{name}}}"}
        candidate.entry["headers"] = candidate.entry.get("headers", {}) | header
        outcome = Outcome("needs a key", missing=(name,))
    if outcome.missing and _asked_for_secrets(candidate, outcome):
        [outcome] = intake.probe([candidate])
    if outcome.status != "needs a sign-in":
        return outcome
    candidate.entry.setdefault("oauth", {})
    question = f"{candidate.name} needs a sign-in. Sign in now?"
    if not (agrees(question, default=True) if asking.sign_in is None else asking.sign_in):
        return outcome
    try:
        _sign_in(intake, candidate, asking.browser)
    except PinfoldError as error:
        return Outcome("failed", error=error)
    return intake.probe([candidate])[0]


def _asked_for_secrets(candidate: Candidate, outcome: Outcome) -> bool:
    if not can_ask():
        return False
    for name in outcome.missing:
        question = styled(f"{candidate.name} {outcome.status}. Value of {name} (Enter skips)")
        value = typer.prompt(question, "", hide_input=True, show_default=False, err=True).strip()
        if not value:
            return False
        candidate.secrets[name] = value
    return True


def _sign_in(intake: Intake, candidate: Candidate, opens_browser: bool) -> None:
    from pinfold.signing_in import Terminal
    from pinfold_runtime.upstream.sign_in import sign_in

    with trial_endpoint(intake.host, candidate, intake.setup(candidate)) as endpoint:
        asyncio.run(sign_in(endpoint, Terminal(candidate.name, opens_browser)))


def _access(candidate: Candidate) -> str:
    launch = candidate.launch
    if launch.is_local:
        return ""
    if launch.oauth:
        return "signed in"
    return "it takes the key" if launch.headers or secret_names(launch) else "open: it needs no key"


@contextmanager
def _waiting(text: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)):
        yield
