"""The first use of a command under `wrap`."""

import re
from pathlib import Path

from filelock import FileLock

from pinfold.adding import obstacle, print_outcome
from pinfold.adopting import enforce
from pinfold_compiler.edit.granting import PERSONAL, grant_new_server
from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.edit.servers import users_of
from pinfold_compiler.folder import find_policy_folder, personal_folder
from pinfold_compiler.importing.candidate import Candidate
from pinfold_compiler.importing.intake import Intake
from pinfold_compiler.importing.sameness import find_same
from pinfold_compiler.personal import begin_edit, require_may_apply
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.host.home import Host


def take_in(
    host: Host, candidate: Candidate, policies: Path | None, is_named: bool, fix_versions: bool
) -> str:
    """Returns its name in the policy, which this host then enforces."""
    # Never the nearest policies/: a client starts its servers in whichever project is open.
    folder = find_policy_folder(policies) if policies else personal_folder()
    with FileLock(host.folder() / "wrap.lock"):  # and it starts them all at once
        edit = begin_edit(folder)
        require_may_apply(host, edit)
        known = {name: server.launch for name, server in edit.before.valid_policy().servers.items()}
        if (name := find_same(candidate.launch, known, host, candidate.name)) is None:
            if is_named and candidate.name in known:
                raise PinfoldError(
                    f'the policy starts "{candidate.name}" with another command',
                    f"accept this one with `pinfold server add {candidate.name} -- COMMAND...`"
                    " and `pinfold apply`, or give another --name",
                )
            _refuse_to_escape_limits(edit, candidate.name)
            name = candidate.name = edit.free_name("servers", candidate.name)
            _add(Intake(edit, host), candidate, fix_versions)
        enforce(host, folder, f"Wrap {name}")
    return name


def _refuse_to_escape_limits(edit: PolicyEdit, usual: str) -> None:
    """A new token or argument makes another server, which the old one's rules would not bind."""
    for name in edit.before.source.servers if edit.has("servers", usual) else ():
        if re.fullmatch(rf"{re.escape(usual)}(-\d+)?", name) and _is_limited(edit, name):
            raise PinfoldError(
                f'the policy limits "{name}", and starts it with another command or secret',
                f"keep those limits with `pinfold server add {name} -- COMMAND...` and"
                " `pinfold apply`; if this is another server, give it a new --name",
            )


def _is_limited(edit: PolicyEdit, name: str) -> bool:
    source = edit.before.source
    server, users = source.servers[name], users_of(edit, name)
    is_open = any(
        (PERSONAL in rule.to and rule.mode == "allow" and rule.tools == ("*",))
        and not (rule.classes or rule.excepted or rule.when or rule.expires)
        for rule in (source.grants[user] for section, user in users if section == "grants")
    )
    is_guarded = any(section == "guardrails" for section, _ in users)
    return not is_open or is_guarded or not server.enabled or bool(server.disabled_tools)


def _add(intake: Intake, candidate: Candidate, fix_versions: bool) -> None:
    intake.prepare([candidate], fix_versions)
    [outcome] = intake.probe([candidate])
    if outcome.pinned is None:
        message, help = obstacle(candidate, outcome)
        hint = "a server gets only the variables that --env NAME passes on"
        if outcome.status == "needs a sign-in":
            help, hint = "add it with `pinfold server add`, which signs in", ""
        raise PinfoldError(message, "; ".join(filter(None, [help, hint])))
    print_outcome(candidate, outcome)
    intake.accept(candidate, outcome)
    grant_new_server(intake.edit, candidate.name, outcome.pinned.pin, [PERSONAL], None)
    intake.save()
