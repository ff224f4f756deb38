"""The policy in the work tree against the one at a git ref."""

from pathlib import Path
from typing import NamedTuple

from pinfold_compiler.compile import compile_files
from pinfold_compiler.diff.changes import SettingChange
from pinfold_compiler.findings import errors_among
from pinfold_compiler.folder import is_yaml_file, read_folder, shown_path
from pinfold_compiler.git import files_at
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.words import counted


class Versions(NamedTuple):
    before: Policy | None
    after: Policy
    doubts: list[SettingChange]  # why a comparison with `before` may miss something


def read_versions(folder: Path, base: str) -> Versions:
    """Raises if the work tree's policy has errors. The base may have some, or no policy at all."""
    old_files, new_files = files_at(folder, base), read_folder(folder)
    after = compile_files(new_files, shown_path(folder)).valid_policy()
    if old_files == new_files:
        return Versions(after, after, [])
    if not any(map(is_yaml_file, old_files)):
        return Versions(None, after, [])
    old = compile_files(old_files, shown_path(folder))
    if not (errors := errors_among(old.findings)):
        return Versions(old.draft, after, [])
    note = (
        f"it has {counted(len(errors), 'error')}, so this diff may be incomplete."
        f" The first: {errors[0].place}: {errors[0].message}"
    )
    return Versions(old.draft, after, [SettingChange("wider", f"the policy at {base}", note=note)])
