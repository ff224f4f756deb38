"""`within` and `host`: what holds of them on any host, and how to build an example."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import z3

from pinfold_compiler.proofs.logic import Logic, Term, Truth, Unsupported
from pinfold_compiler.proofs.regex import search_language
from pinfold_compiler.proofs.values import Slot
from pinfold_runtime.core.paths import loosely, normalise

EXAMPLE_HOST = {"home": "/home/user", "workspace": "/work/project"}

# No other Unicode spelling of such a name exists, and Windows reads it as it is.
_PLAIN = re.compile(r"(?:/[A-Za-z0-9 _.@+-]*[A-Za-z0-9_@+-])*")
_HOST = r"^([a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:]+)$"
_EXAMPLE_HOST_NAME = r"^([a-z0-9-]+\.)*[a-z][a-z0-9-]*$"
_EXAMPLE_PATH = r"^(/\.?[^/.\\ ][^/\\ ]*)+$"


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
        self._within: defaultdict[Slot, dict[Folder, Truth]] = defaultdict(dict)
        self._hosts: dict[Slot, tuple[Term, Term]] = {}

    def within(self, path: Slot, folder: Folder) -> Truth:
        """For a path that is text, and a folder whose base this host has."""
        path.term("string")
        self._within[path][folder] = truth = self._logic.unknown(("within", path, folder))
        return truth

    def host(self, url: Slot) -> tuple[Term, Term]:
        """Whether the URL has a host, and its name."""
        if url not in self._hosts:
            url.term("string")
            self._hosts[url] = self._logic.flag(), self._logic.string()
        return self._hosts[url]

    @property
    def reads_links(self) -> bool:
        return self._is_local and bool(self._within)

    def settle(self) -> None:
        logic = self._logic
        for _, name in self._hosts.values():
            logic.facts.append(z3.InRe(name, search_language(logic, _HOST)))
        for truths in self._within.values():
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
        folders = [folder for truths in self._within.values() for folder in truths]
        if any(folder.base == "workspace" for folder in folders):
            named = (
                EXAMPLE_HOST.get(f.base, "") + f.rest for f in folders if f.base != "workspace"
            )
            for path in list(dict.fromkeys(named))[:3]:
                yield EXAMPLE_HOST | {"workspace": path or "/"}

    def examples(self, host: dict[str, str], is_plain: bool) -> Iterator[Term]:
        """Ties each outcome to text of a few simple forms, on a host without links."""
        for path, truths in self._within.items():
            yield self._logic.any(*self._path_forms(path.term("string"), truths, host, is_plain))
        for url, (is_valid, name) in self._hosts.items():
            yield self._url_forms(url.term("string"), is_valid, name, is_plain)

    def _path_forms(
        self, text: Term, truths: dict[Folder, Truth], host: dict[str, str], is_plain: bool
    ) -> Iterator[Term]:
        logic = self._logic
        clean, below = self._language(_EXAMPLE_PATH), self._language("^(/|$)")
        starts = [] if is_plain else [t.rstrip("/") for t in logic.texts if t.startswith("/")]
        detours = [start + "/.." * start.count("/") for start in starts if ".." not in start]
        for detour in dict.fromkeys(["", *(() if is_plain else ("/.", "/x/..")), *detours[:4]]):
            outcomes = []
            for folder, truth in truths.items():
                start = logic.literal(detour + host.get(folder.base, "").rstrip("/") + folder.rest)
                is_inside = z3.InRe(text, z3.Concat(start, below))
                outcomes += [truth.true == is_inside, truth.false != is_inside]
            yield logic.all(z3.InRe(text, z3.Concat(logic.literal(detour), clean)), *outcomes)
        if not is_plain:
            fails = (logic.negate(logic.any(*truth)) for truth in truths.values())
            yield logic.all(z3.InRe(text, self._language("^[a-z.]")), *fails)

    def _url_forms(self, text: Term, is_valid: Term, name: Term, is_plain: bool) -> Term:
        logic = self._logic
        addresses = [t for t in logic.texts if re.fullmatch(r"[0-9]+(\.[0-9]+){3}", t)]
        is_name = logic.any(
            z3.InRe(name, self._language(_EXAMPLE_HOST_NAME)),
            *(name == logic.text(address) for address in addresses),
        )
        start, end = logic.string(), logic.string()
        starts, ends = ("^https://$", "^/") if is_plain else (r"^https?://([a-z.]+@)?$", "^(/|$)")
        well_formed = logic.all(
            is_valid,
            is_name,
            text == z3.Concat(start, name, end),
            z3.InRe(start, self._language(starts)),
            z3.InRe(end, self._language(ends)),
        )
        has_no_host = logic.all(logic.negate(is_valid), z3.InRe(text, self._language("^[^:]+$")))
        return well_formed if is_plain else logic.any(well_formed, has_no_host)

    def _language(self, pattern: str) -> Term:
        return search_language(self._logic, pattern)
