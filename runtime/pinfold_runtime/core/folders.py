"""The rights that `folders` gives. The decision and the built-in server both ask here."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.paths import Volume, loosely, normalise, resolve
from pinfold_runtime.core.policy import Folder, Right
from pinfold_runtime.core.values import Json

FILES = "files"
HOME = "${host:home}"
RIGHTS: tuple[Right, ...] = ("read", "write", "edit", "delete")
# What each tool needs at each of its paths. The first right names the entry that allowed a call.
NEEDS: dict[str, dict[str, tuple[Right, ...]]] = {
    "list": {"path": ("read",)},
    "read": {"path": ("read",)},
    "search": {"path": ("read",)},
    "write": {"path": ("write",)},
    "edit": {"path": ("edit", "read")},  # whether the old text is found tells what the file holds
    "delete": {"path": ("delete",)},
    "move": {"source": ("delete", "read"), "destination": ("write",)},
}

# These act on all that is below a path, and on a link itself.
_ON_WHOLE_TREES = ("delete", "move")
_NONE: frozenset[Right] = frozenset()

Places = dict[str, frozenset[Right]]


def grant_name(entry: str) -> str:
    """No written grant can have this name."""
    return f"folders/{entry}"


def main_need(tool: str) -> tuple[str, Right]:
    argument, rights = next(iter(NEEDS[tool].items()))
    return argument, rights[0]


def upwards(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    while len(path) > 1:
        yield path
        path = path[: max(path.rfind("/"), 1)]
    yield "/"


def writable_paths(folders: Mapping[str, Folder]) -> frozenset[str]:
    return frozenset(p for f in folders.values() for p, has in f.paths.items() if "write" in has)


class Rights:
    """One caller's rights by real path, with the policy's own links as they are at this moment."""

    def __init__(
        self,
        folders: Mapping[str, Folder],
        caller: Caller,
        home: str | None,
        volume: Volume | None = None,
        closed: Iterable[str] = (),
    ) -> None:
        """Nothing in a `closed` folder can be reached, whatever the policy says."""
        self._folders, self._home, self._volume = folders, home, volume
        self._closed = {loosely(path) for path in closed}
        self._writable: frozenset[str] | None = None
        self._entries: dict[str, tuple[Places, Places]] = {}
        self._faults: list[str] = []
        for name, folder in folders.items():
            if caller.is_among(folder.to):
                try:
                    self._entries[name] = self._places(folder)
                except ValueError as error:  # it may be a carve-out, so none of the entry holds
                    self._faults.append(f'"{grant_name(name)}" gives nothing here, as {error}')
        self._named = self._closed.union(*(loose for _, loose in self._entries.values()))
        self._above_named = {up for path in self._named for up in upwards(posixpath.dirname(path))}

    def at(self, path: str) -> frozenset[Right]:
        return _NONE.union(*self._by_entry(path).values())

    def varies_below(self, path: str) -> bool:
        return loosely(path) in self._above_named

    def throughout(self, path: str) -> frozenset[Right]:
        """The rights that hold at the path and everywhere below it."""
        top = loosely(path).rstrip("/") + "/"
        below = (named[len(top) :] for named in self._named if named.startswith(top))
        spelled = [p for exact, _ in self._entries.values() for p in exact if p.startswith(path)]
        inner = [p for p in spelled if path in upwards(p)]
        known = set(map(loosely, inner))
        inner += [posixpath.join(path, tail) for tail in below if top + tail not in known]
        return self.at(path).intersection(*map(self.at, inner))

    def check(self, tool: str, args: Json) -> tuple[str, dict[str, str]]:
        """The entry that allows a call, and its real paths by argument. Raises ValueError."""
        real = {}
        for argument, needed in NEEDS[tool].items():
            path = real[argument] = self._locate(args[argument], tool in _ON_WHOLE_TREES)
            held = self.throughout(path) if tool in _ON_WHOLE_TREES else self.at(path)
            if missing := [right for right in needed if right not in held]:
                where = "all that is in " if missing[0] in self.at(path) else ""
                problem = f'`folders` gives no {missing[0]} right on {where}"{args[argument]}"'
                raise ValueError("; ".join([problem, *self._faults]))
        argument, right = main_need(tool)
        return min(n for n, held in self._by_entry(real[argument]).items() if right in held), real

    def _by_entry(self, path: str) -> Places:
        """Volumes differ in which spellings are one name, so any spelling takes a right away."""
        folded = loosely(path)
        if self._closed and not self._closed.isdisjoint(upwards(folded)):
            return {}
        return {
            name: nearest(exact, path) & nearest(loose, folded)
            for name, (exact, loose) in self._entries.items()
        }

    def _locate(self, path: str, keep_last_link: bool) -> str:
        if not path.startswith("/"):
            raise ValueError("the path is not absolute")
        if not keep_last_link:
            return resolve(path, self._volume)
        if ".." in path:
            resolve(path, self._volume)  # refuses what can be read in two ways
        parent, name = posixpath.split(normalise(path))
        return posixpath.join(self._real(parent), name)

    def _places(self, folder: Folder) -> tuple[Places, Places]:
        exact: Places = {}
        loose: Places = {}
        limits = []
        for written, rights in folder.paths.items():
            real = self._real(self._filled(written))
            place = real if real == written else self._unmoved(written)
            for places, key in ((exact, place), (loose, loosely(place))):
                places[key] = places.get(key, frozenset(rights)).intersection(rights)
            if real != place:
                limits.append((loosely(real), rights))
        for key, rights in limits:
            loose[key] = nearest(loose, key).intersection(rights)
        return exact, loose

    def _unmoved(self, written: str) -> str:
        """A link inside a folder that agents write to may be theirs, so it carries no rights."""
        if self._writable is None:
            self._writable = writable_paths(self._folders)
        top = min(self._writable.intersection(upwards(written)), key=len, default=written)
        return normalise(f"{self._real(self._filled(top))}/{written[len(top) :]}")

    def _filled(self, written: str) -> str:
        if not written.startswith(HOME):
            return written
        if self._home is None:
            raise ValueError("`host.home` is not known")
        return normalise(self._home + written.removeprefix(HOME))

    def _real(self, path: str) -> str:
        return self._volume.real(path) if self._volume else path


def nearest(places: Places, path: str) -> frozenset[Right]:
    for folder in upwards(path):
        if folder in places:
            return places[folder]
    return _NONE
