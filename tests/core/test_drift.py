import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinfold_runtime.core.drift import Drift, compare, match_pin
from pinfold_runtime.core.pin import Listing, Pin, Previous
from pinfold_runtime.core.policy import DriftSettings

STRICT = DriftSettings()
words = st.sampled_from(["a", "b", "type", "enum", "required", "default", "__proto__"])
scalars = st.sampled_from([None, True, False, 0, 1, 2, 2**70, 0.5, "", "x"])
literals = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
leaf_keywords = {
    "type": st.lists(st.sampled_from(["string", "null", "array"]), unique=True),
    "required": st.lists(words, unique=True, max_size=3),
    "enum": st.lists(scalars, max_size=3),
    "default": literals,
}
schemas = st.recursive(
    st.fixed_dictionaries({}, optional=leaf_keywords),
    lambda inner: st.fixed_dictionaries(
        {"properties": st.dictionaries(words, inner, max_size=2)},
        optional={"anyOf": st.lists(inner, max_size=2), **leaf_keywords},
    ),
    max_leaves=4,
)
tools = st.dictionaries(
    words,
    st.fixed_dictionaries({"inputSchema": schemas, "_meta": literals}),
    min_size=1,
    max_size=2,
)


def reordered(schema, random):
    result = {}
    for key, value in random.sample(sorted(schema.items()), len(schema)):
        if key == "properties":
            value = {name: reordered(value[name], random) for name in reversed(value)}
        elif key == "anyOf":
            value = [reordered(item, random) for item in value]
        elif key != "default":
            value = [
                float(v) if type(v) is int and v < 9 else v
                for v in random.sample(value, len(value))
            ]
        result[key] = value
    return result


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@given(tools, st.randoms(use_true_random=False))
def test_no_reordering_is_drift(pinned, random):
    live = {
        n: {**t, "inputSchema": reordered(t["inputSchema"], random)}
        for n, t in reversed(pinned.items())
    }
    assert not compare(Listing(tools=pinned), Listing(tools=live), STRICT)


@given(tools, st.data())
def test_any_change_of_meaning_is_drift(pinned, data):
    live = copy.deepcopy(pinned)
    name = data.draw(st.sampled_from(sorted(live)))
    holder, key = data.draw(st.sampled_from(list(places(live[name]))))
    if data.draw(st.booleans()):
        del holder[key]
    else:
        holder[key] = int(holder[key]) if isinstance(holder[key], bool) else "changed"
    assert compare(Listing(tools=pinned), Listing(tools=live), STRICT) == Drift(frozenset([name]))


def listing(**schema):
    return Listing(tools={"t": {"inputSchema": schema}})


@pytest.mark.parametrize("key", ["default", "const", "prefixItems", "examples"])
def test_order_is_meaning_elsewhere(key):
    assert compare(listing(**{key: [1, 2]}), listing(**{key: [2, 1]}), STRICT)
    assert compare(listing(default={"enum": [1, 2]}), listing(default={"enum": [2, 1]}), STRICT)


@pytest.mark.parametrize(
    ("path", "drifts"),
    [
        ("tools.t.inputSchema.properties.zone.description", False),
        ("tools.*.inputSchema.properties.z*.description", False),
        ("**.description", False),
        ("tools.*.description", True),
        ("tools.other.**", True),
    ],
)
def test_ignored_paths(path, drifts):
    utc, tokyo = (listing(properties={"zone": {"description": zone}}) for zone in ("UTC", "Tokyo"))
    assert bool(compare(utc, tokyo, DriftSettings(ignore_drift=(path,)))) is drifts


def test_no_ignored_path_hides_a_new_tool_and_an_optional_one_must_match():
    assert compare(Listing(), listing(), DriftSettings(ignore_drift=("tools", "**", "tools.*")))
    optional = DriftSettings(optional_tools=("t*",))
    assert not compare(listing(), Listing(), optional)
    assert compare(listing(), listing(type="object"), optional)
    assert compare(Listing(), listing(), optional)


def test_a_previous_snapshot_passes_until_its_deadline():
    old, new = listing(title="old"), listing(title="new")
    pin = Pin(version=1, launch="", protocol="", listing=new, previous=Previous(100, old))
    assert match_pin(pin, old, STRICT, 99).listing is old
    assert not match_pin(pin, old, STRICT, 99).drift
    assert match_pin(pin, old, STRICT, 100).drift
    assert not match_pin(pin, new, STRICT, 100).drift


def test_prompts_and_instructions_drift_apart_from_tools():
    prompt = compare(Listing(), Listing(prompts={"t": {}}), STRICT)
    instructions = compare(Listing(instructions="a"), Listing(instructions="b"), STRICT)
    assert (bool(prompt), bool(instructions)) == (True, True)
    assert not compare(Listing(), Listing(instructions=""), STRICT)
    for both in (prompt | instructions, instructions | prompt):
        assert both.summary() == "changed: prompt t, instructions"
        assert [both.covers(kind, "t") for kind in ("prompt", "tool", "resource")] == [
            True,
            False,
            False,
        ]
        assert not both.covers("prompt", "other")


def test_numbers_compare_by_value_and_odd_keywords_as_they_are():
    assert not compare(listing(default={"a": [1]}), listing(default={"a": [1.0]}), STRICT)
    assert compare(listing(maximum=1), listing(maximum=1.5), STRICT)
    assert compare(listing(type="ab", properties=7), listing(type="ba", properties=7), STRICT)
    assert compare(*(listing(default={"a": {"enum": order}}) for order in ([1, 2], [2, 1])), STRICT)
