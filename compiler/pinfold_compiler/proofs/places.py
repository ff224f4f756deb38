"""`within` and `host`: what holds of them on any host."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from pinfold_compiler.proofs.logic import Logic, Term, Truth, Unsupported
from pinfold_compiler.proofs.regex import parse_regex
from pinfold_compiler.proofs.texts import Text
from pinfold_compiler.proofs.values import Slot
from pinfold_runtime.core.paths import loosely, normalise

EXAMPLE_HOST = {"home": "/home/user", "workspace": "/work/project"}

# No other Unicode spelling of such a name exists, and Windows reads it as it is.
_PLAIN = re.compile(r"(?:/[A-Za-z0-9 _.@+-]*[A-Za-z0-9_@+-])*")
_HOST = r"^([a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:]+)$"


class Folder(NamedTuple):
    base: str  # "home", "workspace", or "" for the root
    rest: str  # normalised, with a leading slash and no trailing one

    @classmethod
    def of(cls, base: str, text: str) -> "Folder":
        if not (text.startswith("/") or (base and not text)) or ".." in text or "\\" in text:
            raise Unsupported
        try:
            return cls(base, normalise(text or "/").rstrip("/"))
        except ValueError:
            raise Unsupported from None

    def holds(self, other: "Folder") -> bool:
        return self.base == other.base and f"{other.rest}/".startswith(f"{self.rest}/")


def _are_apart(one: Folder, other: Folder) -> bool:
    one, other = (folder._replace(rest=loosely(folder.rest)) for folder in (one, other))
    return not (one.holds(other) or other.holds(one))


class Places:
    """On a local server a folder may be a link, so one tells of another only given `no_links`.

    Even then, two folders side by side are held apart only with `trusts_folders`.
    """

    def __init__(self, logic: Logic, is_local: bool, trusts_folders: bool) -> None:
        self._holds_apart = trusts_folders or not is_local
        self._logic = logic
        self._is_local = is_local
        self.no_links = logic.flag()
        self.folders: defaultdict[Slot, dict[Folder, Truth]] = defaultdict(dict)
        self.hosts: dict[Slot, tuple[Term, Text]] = {}

    def within(self, path: Slot, folder: Folder) -> Truth:
        """For a path that is text, and a folder whose base this host has."""
        path.term("string")
        self.folders[path][folder] = truth = self._logic.unknown(("within", path, folder))
        return truth

    def host(self, url: Slot) -> tuple[Term, Text]:
        """Whether the URL has a host, and its name."""
        if url not in self.hosts:
            url.term("string")
            self.hosts[url] = self._logic.flag(), Text(self._logic)
        return self.hosts[url]

    @property
    def reads_links(self) -> bool:
        return self._is_local and bool(self.folders)

    def settle(self) -> None:
        logic = self._logic
        for _, name in self.hosts.values():
            logic.facts.append(name.matches(parse_regex(_HOST)))
        for truths in self.folders.values():
            is_valid = logic.flag()
            for folder, truth in truths.items():
                logic.facts.append(logic.implies(logic.any(*truth), is_valid))
                if not folder.base and _PLAIN.fullmatch(folder.rest):
                    self._assume(folder, logic.implies(is_valid, logic.any(*truth)))
            for (outer, wide), (inner, narrow) in permutations(truths.items(), 2):
                self._relate(outer, wide, inner, narrow)

    def _relate(self, outer: Folder, wide: Truth, inner: Folder, narrow: Truth) -> None:
        logic = self._logic
        if outer.holds(inner):
            self._assume(inner, logic.implies(narrow.true, wide.true))
            if _PLAIN.fullmatch(inner.rest):
                self._assume(inner, logic.implies(wide.false, narrow.false))
        elif self._holds_apart and outer.base == inner.base and _are_apart(outer, inner):
            self._assume(inner, logic.negate(logic.all(wide.true, narrow.true)))

    def _assume(self, folder: Folder, fact: Term) -> None:
        is_text = not (self._is_local or folder.base)
        self._logic.facts.append(fact if is_text else self._logic.implies(self.no_links, fact))

    def example_hosts(self) -> Iterator[dict[str, str]]:
        """An everyday host, then hosts whose workspace is a folder that a condition names."""
        yield EXAMPLE_HOST
        folders = [folder for truths in self.folders.values() for folder in truths]
        if any(folder.base == "workspace" for folder in folders):
            named = (
                EXAMPLE_HOST.get(f.base, "") + f.rest for f in folders if f.base != "workspace"
            )
            for path in list(dict.fromkeys(named))[:3]:
                yield EXAMPLE_HOST | {"workspace": path or "/"}
