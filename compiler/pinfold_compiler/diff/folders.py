"""How the rights of one `folders` entry change, with what each path inherits counted in."""

from collections.abc import Iterator

from pinfold_compiler.diff.changes import SettingChange
from pinfold_runtime.core.folders import HOME, RIGHTS, Places, nearest, upwards
from pinfold_runtime.core.policy import Folder, Policy, Right


def folder_changes(before: Policy, after: Policy) -> Iterator[SettingChange]:
    """Of the entries that both policies have."""
    for name in sorted(before.folders.keys() & after.folders.keys()):
        old, new = before.folders[name], after.folders[name]
        was_at, now_at = _places(old), _places(new)
        for path in sorted(old.paths.keys() | new.paths.keys()):
            if old.paths.get(path) == new.paths.get(path):
                continue
            was, now = nearest(was_at, _rooted(path)), nearest(now_at, _rooted(path))
            if path not in new.paths:
                now |= _may_inherit(now_at, _rooted(path), is_carve_out=not was)
            where, whom = f"folders.{name}.paths.{path}", f"for {', '.join(new.to)}"
            if now - was:
                yield SettingChange("wider", where, after=_in_order(now - was), note=whom)
            if was - now:
                yield SettingChange("narrower", where, before=_in_order(was - now), note=whom)
            if was == now:
                yield SettingChange("neutral", where, note="the same rights as it inherits")


def _may_inherit(places: Places, path: str, is_carve_out: bool) -> frozenset[Right]:
    """What a host may find above the path, though the text does not show it."""
    if not places.keys().isdisjoint(upwards(path)):
        return frozenset()
    # A carve-out with nothing above it is there for a link. Home is another folder on each host.
    hidden = (has for p, has in places.items() if is_carve_out or (HOME in p) != (HOME in path))
    return frozenset[Right]().union(*hidden)


def _places(folder: Folder) -> Places:
    return {_rooted(path): frozenset(rights) for path, rights in folder.paths.items()}


def _rooted(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"


def _in_order(rights: frozenset[Right]) -> list[Right]:
    return [right for right in RIGHTS if right in rights]
