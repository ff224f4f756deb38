"""The policy that a person applies on their own host, as `adopt` and `wrap` do it."""

from contextlib import suppress
from pathlib import Path

from pinfold_compiler.edit.policy_edit import PolicyEdit
from pinfold_compiler.folder import find_policy_folder, personal_folder
from pinfold_compiler.git import git, git_answer
from pinfold_compiler.source import ROOT_FILES
from pinfold_compiler.starter import policy_files
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.deploying import require_own_trust
from pinfold_runtime.host.home import Host

_FALLBACK_AUTHOR = ("-c", "user.name=Pinfold", "-c", "user.email=pinfold@localhost")


def own_folder(option: Path | None) -> Path:
    """Many projects have a `policies/` that is not Pinfold's, so it must have the root file."""
    if option:
        return find_policy_folder(option)
    with suppress(UsageError):
        folder = find_policy_folder(None)
        if any((folder / name).exists() for name in ROOT_FILES):
            return folder
    return personal_folder()


def begin_edit(folder: Path) -> PolicyEdit:
    return PolicyEdit(folder, policy_files("personal") if folder == personal_folder() else None)


def require_may_apply(host: Host, edit: PolicyEdit) -> None:
    """A host enforces one policy, so applying another would cut off the servers of this one."""
    require_own_trust(host)
    try:
        active = load_active(host).policy
    except PinfoldError:
        return
    if active.name != edit.before.draft.name and active.servers:
        raise PinfoldError(
            f'this host enforces the policy "{active.name}", which "{edit.before.draft.name}"'
            " would replace",
            f"add --policies with the folder of that policy, or switch with"
            f" `pinfold apply --policies {edit.folder}`",
        )


def commit_if_personal(folder: Path, message: str) -> None:
    """In any other repository, committing is the person's own business. Raises GitFailed."""
    if folder != personal_folder():
        return
    root = folder.parent
    if not (root / ".git").exists():
        git(root, "init", "--quiet")
    git(root, "add", "--all", folder.name)
    if git_answer(root, "status", "--porcelain", folder.name):
        author = () if git_answer(root, "config", "user.email") else _FALLBACK_AUTHOR
        git(root, *author, "commit", "--quiet", "--no-gpg-sign", "--message", message, folder.name)
