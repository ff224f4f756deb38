"""How two listings differ. `core.drift` decides whether they do; this only shows it.

`differences` gives the structured form, `drift_lines` the readable one.
"""

import glob
import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

from pinfold_runtime.core.drift import comparable, compare
from pinfold_runtime.core.pin import Listing
from pinfold_runtime.core.policy import DriftSettings
from pinfold_runtime.core.values import Json, encode_sorted, is_invisible, visible
from pinfold_runtime.report.words import (
    Line,
    Span,
    Style,
    counted,
    marked,
    one_line,
    some_of,
    word_edits,
)

Kind = Literal["tool", "prompt", "instructions"]
Change = Literal["added", "removed", "changed"]
Steps = tuple[str, ...]

_SIGNS: dict[Change, tuple[str, Style]] = {
    "added": ("+", "added"),
    "removed": ("-", "removed"),
    "changed": ("~", "heading"),
}
_ARGUMENTS = ("inputSchema", "properties")
_MAX_REMOVED_CHARS = 120


class Difference(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    name: str  # of the tool or prompt
    change: Change
    steps: Steps = ()  # the keys that lead to it within the definition; none for the whole
    path: str | None = None  # for `ignore_drift`, which cannot hide a tool that comes or goes
    argument: str | None = None  # set when a whole argument comes or goes
    before: Any = UNSET
    after: Any = UNSET


def differences(
    pinned: Listing, live: Listing, settings: DriftSettings | None = None
) -> list[Difference]:
    """Every difference that is drift under the settings: empty exactly when there is none."""
    settings = settings or DriftSettings()
    if not (drift := compare(pinned, live, settings)):
        return []
    before, after = comparable(pinned, settings), comparable(live, settings)
    found: list[Difference] = []
    kinds: list[tuple[Kind, frozenset[str]]] = [("tool", drift.tools), ("prompt", drift.prompts)]
    for kind, names in kinds:
        for name in sorted(names):
            old, new = (tree[f"{kind}s"].get(name, UNSET) for tree in (before, after))
            for leaf in _walk((), old, new):
                found += _by_argument(_difference(kind, name, *leaf))
    if drift.instructions:
        old, new = (tree.get("instructions") or UNSET for tree in (before, after))
        change = _change(old, new)
        found.append(Difference("instructions", "", change, (), "instructions", None, old, new))
    return found


def summary(found: Sequence[Difference]) -> str:
    """Such as "1 tool added, 12 tools changed, instructions changed"."""
    whole = {(d.kind, d.name): "changed" if d.steps else d.change for d in found}
    tally = Counter((kind, change) for (kind, _), change in whole.items())
    return ", ".join(
        f"{kind if kind == 'instructions' else counted(tally[kind, change], kind)} {change}"
        for kind in ("tool", "prompt", "instructions")
        for change in _SIGNS
        if (kind, change) in tally
    )


def grouped(found: Iterable[Difference]) -> list[list[Difference]]:
    """One list for each change, however many tools it was made to. What is new comes first."""
    groups: defaultdict[Hashable, list[Difference]] = defaultdict(list)
    for difference in found:
        groups[_likeness(difference)].append(difference)
    return sorted(groups.values(), key=lambda group: _urgency(group[0]))


def shared_path(group: Sequence[Difference]) -> str | None:
    """One `ignore_drift` path that covers the group, with `*` where its members differ."""
    if group[0].path is None:
        return None
    columns = zip(*((difference.path or "").split(".") for difference in group), strict=False)
    return ".".join(column[0] if len(set(column)) == 1 else "*" for column in columns)


def drift_lines(found: Iterable[Difference], with_paths: bool = True) -> list[Line]:
    """Safe to print: a server's text never starts a line or holds an invisible character."""
    lines: list[Line] = []
    for group in grouped(found):
        lines += _group_lines(group)
        if with_paths and (path := shared_path(group)):
            lines.append([Span(f"    at {path}", "faint")])
    return lines


def value_edits(old: Any, new: Any) -> list[Span]:
    """From one JSON value to another, either of which may be UNSET."""
    if isinstance(old, str) and isinstance(new, str):
        return word_edits(old, new)
    if isinstance(old, (list, dict)) and type(old) is type(new):
        return word_edits(_as_json(old), _as_json(new))
    sides: list[tuple[Any, Style]] = [(old, "removed"), (new, "added")]
    return [Span(_as_json(value), style) for value, style in sides if value is not UNSET]


def _walk(steps: Steps, old: Any, new: Any) -> Iterator[tuple[Steps, Any, Any]]:
    # Encoded forms are compared because Python holds True equal to 1.
    if old is not UNSET and new is not UNSET and encode_sorted(old) == encode_sorted(new):
        return
    if _have_same_shape(old, new):
        old, new = ({str(index): item for index, item in enumerate(side)} for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _walk((*steps, key), old.get(key, UNSET), new.get(key, UNSET))
    else:
        yield steps, old, new


def _have_same_shape(old: Any, new: Any) -> bool:
    if not (isinstance(old, list) and isinstance(new, list) and len(old) == len(new)):
        return False
    return all(isinstance(item, dict) for item in (*old, *new))


def _difference(kind: Kind, name: str, steps: Steps, old: Any, new: Any) -> Difference:
    change = _change(old, new)
    path = ".".join(map(_as_glob, (f"{kind}s", name, *steps))) if steps else None
    argument = None
    if change != "changed" and steps[:1] == ("inputSchema",) and steps[-2:-1] == ("properties",):
        argument = _argument_name(steps)
    return Difference(kind, name, change, steps, path, argument, old, new)


def _by_argument(difference: Difference) -> list[Difference]:
    """Name the arguments of a tool that had none."""
    steps, arguments = difference.steps, difference.after
    if steps != _ARGUMENTS or difference.change != "added" or not isinstance(arguments, dict):
        return [difference]
    return [
        replace(difference, steps=(*steps, name), argument=name, after=schema)
        for name, schema in sorted(arguments.items())
    ] or [difference]


def _change(old: Any, new: Any) -> Change:
    return "added" if old is UNSET else "removed" if new is UNSET else "changed"


def _argument_name(steps: Steps) -> str | None:
    """Such as `edits.oldText`. None if the last step is a keyword of an argument "properties"."""
    names, is_name = [], False
    for step in steps:
        if is_name:
            names.append(step)
        was_name, is_name = is_name, not is_name and step == "properties"
    return ".".join(names) if was_name else None


def _as_glob(step: str) -> str:
    """A dot would end the step, and an invisible character cannot be pasted."""
    return "".join("?" if c == "." or is_invisible(c) else c for c in glob.escape(step))


def _likeness(difference: Difference) -> Hashable:
    d = difference
    if not d.steps:
        return d.kind, d.change, d.name if d.change == "added" else ""
    place = tuple(
        "*" if earlier == "properties" and not d.argument else step
        for earlier, step in zip(("", *d.steps), d.steps, strict=False)
    )
    if d.change == "removed":
        return d.kind, d.change, place
    edits = value_edits(d.before, d.after)
    return d.kind, d.change, place, tuple(span for span in edits if span.style != "plain")


def _urgency(difference: Difference) -> int:
    is_whole = not difference.steps or difference.argument is not None
    if difference.change == "removed":
        return 3 if is_whole else 4
    return 2 if not is_whole else 1 if difference.argument else 0


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _group_lines(group: list[Difference]) -> Iterator[Line]:
    first = group[0]
    sign, style = _SIGNS[first.change]
    yield [Span(f"{sign} {_heading(group)}", style)]
    if first.kind != "instructions" and not first.steps:
        details = _new_definition(first.after) if first.change == "added" else []
        yield from ([Span(f"    {detail}")] for detail in details)
        return
    if first.change != "removed":
        yield [Span("    "), *marked(value_edits(first.before, first.after))]
    elif len({encode_sorted(d.before) for d in group}) == 1:
        text = _as_json(first.before)
        text = min(text, text[:_MAX_REMOVED_CHARS] + "…", key=len)
        yield [Span("    "), *marked([Span(text, "removed")])]


def _heading(group: list[Difference]) -> str:
    first = group[0]
    if first.kind == "instructions":
        return f"instructions {first.change}"
    names = sorted({difference.name for difference in group})
    subject = first.kind if len(names) == 1 else counted(len(names), first.kind)
    if not first.steps:
        what = "new" if first.change == "added" else "gone"
    elif first.argument is not None:
        what = f'{"new" if first.change == "added" else "lost"} argument "{first.argument}"'
    else:
        what = f"{_field(group)} {first.change}"
    if len(names) == 1:
        return one_line(f"{subject} {names[0]}: {what}")
    return f"{subject}: {one_line(what)} ({some_of(names)})"


def _field(group: list[Difference]) -> str:
    steps = group[0].steps
    if len(steps) < 3 or steps[:2] != _ARGUMENTS:
        return ".".join(steps)
    arguments = sorted({difference.steps[2] for difference in group})
    owner = f'argument "{arguments[0]}"' if len(arguments) == 1 else f"{len(arguments)} arguments"
    return f"{steps[-1]} of {owner}" if len(steps) > 3 else owner


def _new_definition(definition: Json) -> list[str]:
    schema = definition.get("inputSchema")
    arguments = schema.get("properties") if isinstance(schema, dict) else None
    details = []
    if description := definition.get("description"):
        details.append(visible(_as_json(description)))
    if isinstance(arguments, dict) and arguments:
        details.append(f"arguments: {one_line(', '.join(sorted(arguments)))}")
    return details
