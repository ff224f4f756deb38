"""Real texts to choose an example from, each tied to what every test makes of it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from typing import TypeVar

from pinfold_compiler.proofs.logic import Logic, Term
from pinfold_compiler.proofs.places import Folder, Places
from pinfold_compiler.proofs.samples import sample
from pinfold_compiler.proofs.texts import Text
from pinfold_compiler.proofs.values import Slot
from pinfold_runtime.core.paths import within
from pinfold_runtime.core.urls import url_host

Choices = dict[str, Term]  # plainest first

T = TypeVar("T")

_MAX_TRIED = 3000


class Candidates:
    """`wishes` make each text one of its `choices`, on the given host, which has no links."""

    def __init__(self, logic: Logic, places: Places, host: Mapping[str, str]) -> None:
        self._logic = logic
        self._places = places
        self._host = host
        self.choices: dict[Text, Choices] = {}
        self.wishes: list[Term] = []

    def offer(self, slot: Slot, texts: Iterable[str] | None = None) -> None:
        logic, seen, text = self._logic, set[Hashable](), slot.text
        choices = self.choices.setdefault(text, {})
        for candidate in islice(dict.fromkeys(texts or self._texts(slot)), _MAX_TRIED):
            inside = [self._within(candidate, f) for f in self._places.folders.get(slot, ())]
            name = _attempt(url_host, candidate) if slot in self._places.hosts else None
            on_name = None if name is None else _look(self._places.hosts[slot][1], name)
            look = (_look(text, candidate), *inside, on_name)
            if look not in seen or (text.twins and len(choices) < 30):
                seen.add(look)
                choices[candidate] = logic.flag()
                outcomes = logic.all(text.is_like(candidate), *self._ties(slot, inside, name))
                self.wishes.append(logic.implies(choices[candidate], outcomes))
        self.wishes.append(logic.exactly_one(choices.values()))
        for twin, are_equal in text.twins.items():
            if theirs := self.choices.get(twin):
                both = (logic.all(flag, theirs[it]) for it, flag in choices.items() if it in theirs)
                self.wishes.append(are_equal == logic.any(*both))

    def unstretched(self) -> Iterator[Term]:
        """For each text whose size matters, that it is as long as the choice for it."""
        for text, choices in self.choices.items():
            if text.is_measured:
                fits = (self._logic.all(flag, text.size == len(it)) for it, flag in choices.items())
                yield self._logic.any(*fits)

    def _ties(self, slot: Slot, inside: list[bool | None], name: str | None) -> Iterator[Term]:
        logic = self._logic
        for truth, outcome in zip(self._places.folders.get(slot, {}).values(), inside, strict=True):
            yield logic.is_(truth.true, outcome is True)
            yield logic.is_(truth.false, outcome is False)
        if slot in self._places.hosts:
            is_valid, text = self._places.hosts[slot]
            yield logic.is_(is_valid, name is not None)
            if name is not None:
                yield text.is_like(name)
                yield text.size == len(name) if text.is_measured else logic.yes

    def _within(self, path: str, folder: Folder) -> bool | None:
        return _attempt(lambda text: within(text, self._path(folder) or "/"), path)

    def _path(self, folder: Folder) -> str:
        return self._host.get(folder.base, "").rstrip("/") + folder.rest

    def _texts(self, slot: Slot) -> Iterator[str]:
        own = [variant for text in slot.text.witnesses for variant in _variants(text)]
        if slot in self._places.folders:
            yield from _paths(own, [self._path(folder) for folder in self._places.folders[slot]])
        if slot in self._places.hosts:
            yield from _urls(own, self._places.hosts[slot][1].witnesses)
        if isinstance(plain := sample(slot.shape, "string"), str):
            yield plain
        yield from own
        yield from (text for twin in slot.text.twins for text in twin.witnesses)
        yield from ("y", "z")


def _look(text: Text, candidate: str) -> Hashable:
    size = len(candidate) if text.is_measured else None
    return text.tests_on(candidate), candidate if candidate in text.literals else None, size


def _attempt(function: Callable[[str], T], text: str) -> T | None:
    try:
        return function(text)
    except ValueError:
        return None


def _variants(text: str) -> list[str]:
    """`x@a.example` reads better than `@a.example`, and `fix/x` than `fix/`."""
    before, after = "x" * (text[:1] in "@.-"), "x" * (text[-1:] in tuple("/-_ :@"))
    return [before + text + after, text, "x" + text]


def _paths(texts: list[str], folders: list[str]) -> Iterator[str]:
    absolute = [text for text in texts if text.startswith("/")]
    names = ["x", *filter(None, (text.lstrip("/") for text in texts))]
    plain = [f"{folder}/{name}" for name in names for folder in (*folders, "")]
    yield from sorted([*plain, *absolute], key=_oddness)
    for start in ("/.", *absolute):
        way_out = start.rstrip("/") + "/.." * start.rstrip("/").count("/") * (start != "/.")
        yield from (way_out + path for path in plain)


def _oddness(path: str) -> tuple[bool, bool, int]:
    return not path.isprintable(), "/." in path or path.endswith("/"), len(path)


def _urls(texts: list[str], hosts: list[str]) -> Iterator[str]:
    names = [
        name for host in hosts for name in (f"{host}.example" * (len(host) == 1), *_variants(host))
    ]
    names = [name for name in names if name]
    yield from (f"{scheme}://{name}/" for scheme in ("https", "http") for name in names)
    yield from (text for text in texts if "://" in text)
    yield from (f"{text}\t" for text in texts if "://" in text)  # which `host()` refuses
    for text in texts:
        for name in names:
            yield from (f"https://{name}/{text}", f"{text}.{name}/", f"{text}@{name}/", text + name)
