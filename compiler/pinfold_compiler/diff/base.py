"""The policy in the work tree against the one at a git ref."""

from pathlib import Path
from typing import NamedTuple

from pinfold_compiler.compile import compile_files
from pinfold_compiler.diff.changes import SettingChange
from pinfold_compiler.diff.scopes import scope_changes
from pinfold_compiler.findings import errors_among
from pinfold_compiler.folder import is_yaml_file, read_folder, shown_path
from pinfold_compiler.git import files_at
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.words import counted


class Versions(NamedTuple):
    before: Policy | None
    after: Policy
    in_source: list[SettingChange]  # changes that the compiled policies do not show


def read_versions(folder: Path, base: str) -> Versions:
    """Raises if the work tree's policy has errors. The base may have some, or no policy at all."""
    old_files, new_files = files_at(folder, base), read_folder(folder)
    new = compile_files(new_files, shown_path(folder))
    after = new.valid_policy()
    if old_files == new_files:
        return Versions(after, after, [])
    if not any(map(is_yaml_file, old_files)):
        return Versions(None, after, [])
    old = compile_files(old_files, shown_path(folder))
    changes = list(scope_changes(old.source.scopes, new.source.scopes))
    if errors := errors_among(old.findings):
        note = (
            f"it has {counted(len(errors), 'error')}, so this diff may be incomplete."
            f" The first: {errors[0].place}: {errors[0].message}"
        )
        changes.insert(0, SettingChange("wider", f"the policy at {base}", note=note))
    return Versions(old.draft, after, changes)
