"""Changes to `scopes`, which give no access but say whose review a grant needs."""

from collections.abc import Iterator, Mapping

from pinfold_compiler.diff.changes import SettingChange
from pinfold_compiler.diff.settings import member_changes
from pinfold_compiler.model import ScopeEntry


def scope_changes(
    before: Mapping[str, ScopeEntry], after: Mapping[str, ScopeEntry]
) -> Iterator[SettingChange]:
    """Every scope over a file limits it, so each can be judged alone."""
    for name in sorted({*before, *after}):
        for key in ("servers", "audiences"):
            path = f"scopes.{name}.{key}"
            was, now = (getattr(side.get(name, ScopeEntry()), key) for side in (before, after))
            if was is None and now is not None:
                yield SettingChange("narrower", path, after=now, note="it had no limit")
            elif was is not None and now is None:
                yield SettingChange("wider", path, before=was, note="it has no limit now")
            elif was is not None:
                yield from member_changes(path, was, now)
