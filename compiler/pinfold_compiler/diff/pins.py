"""What changed in the pins, and whether anyone who is granted it will read or send more."""

from collections import defaultdict
from collections.abc import Iterator

from pinfold_compiler.diff.changes import Direction, PinChange, SettingChange
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.pin import Listing, Pin
from pinfold_runtime.core.units import moment
from pinfold_runtime.report.drift import Difference, differences, grouped
from pinfold_runtime.report.reach import Survey, blocks

_PROSE = ("description", "title")
_VALUES = {"const", "enum", "default"}  # below these, a "title" is data
_MORE = "additionalProperties"


def pin_changes(old: Survey, new: Survey) -> Iterator[PinChange | SettingChange]:
    for server in sorted(old.policy.servers.keys() & new.policy.servers.keys()):
        if old.policy.servers[server].pin == new.policy.servers[server].pin:
            continue
        was, now = old.evaluator.pin(server), new.evaluator.pin(server)
        granted = _granted(new, server)
        found = differences(was.listing, now.listing)
        reviewed = was.listings(None)
        if now.previous and all(differences(seen, now.previous.listing) for seen in reviewed):
            # A second listing that nobody has reviewed passes too, so it is shown as a change.
            found += differences(now.listing, now.previous.listing)
        for group in grouped(found):
            yield _pin_change(server, group, granted, now.listing)
        yield from _other_fields(f"pins.{server}", was, now)


def _granted(survey: Survey, server: str) -> dict[Target, set[str]]:
    granted = defaultdict(set)
    for callers, targets in blocks([survey], server):
        if survey.reach(callers[0], targets[0]).loosest != "deny":
            for target in targets:
                granted[target].update(callers)
    return granted


def _pin_change(
    server: str, group: list[Difference], granted: dict[Target, set[str]], listing: Listing
) -> PinChange:
    callers: set[str] = set()
    direction: Direction = "neutral"
    for difference in group:
        if difference.kind == "instructions":
            affected = set[str]().union(*granted.values())
        else:
            affected = granted.get(Target(server, difference.name, difference.kind), set())
        callers |= affected
        if affected and not _is_harmless(difference, listing):
            direction = "wider"
    return PinChange(direction, server, tuple(sorted(callers)), group)


def _is_harmless(difference: Difference, listing: Listing) -> bool:
    """Only some removals are: a lost `enum` or `required` lets more through."""
    if difference.change != "removed":
        return False
    steps = difference.steps
    if not steps or steps[0] == "outputSchema":
        return True
    if difference.argument is None:
        is_prose = steps[-1] in _PROSE and isinstance(difference.before, str)
        return is_prose and _VALUES.isdisjoint(steps)
    schema = listing.tools.get(difference.name, {}).get("inputSchema")
    # The gate refuses a lost top-level argument, unless the schema now admits undeclared ones.
    return (
        len(steps) == 3
        and isinstance(schema, dict)
        and bool(schema.get("properties"))
        and schema.keys() <= {"type", "properties", "required", "$schema", *_PROSE, _MORE}
        and schema.get(_MORE, False) is False
    )


def _other_fields(path: str, was: Pin, now: Pin) -> Iterator[SettingChange]:
    if was.protocol != now.protocol:
        yield SettingChange("neutral", f"{path}.protocol", was.protocol, now.protocol)
    if was.capabilities != now.capabilities:
        yield SettingChange("wider", f"{path}.capabilities", was.capabilities, now.capabilities)
    before, after = (pin.previous.until if pin.previous else 0 for pin in (was, now))
    if after > before:
        note = f"a second listing passes until {moment(after)}"
        yield SettingChange("wider", f"{path}.previous", note=note)
    elif after < before:
        yield SettingChange("narrower", f"{path}.previous", note="the second listing ends sooner")
