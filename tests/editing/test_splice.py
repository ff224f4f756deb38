import copy
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pinfold_compiler.document import Document
from pinfold_compiler.edit.splice import Renamed, rewritten

CASES = {
    "a value": ("a: 1  # one\nb: 'x'\n", {"a": 2, "b": "x"}, "a: 2  # one\nb: 'x'\n"),
    "true for 1": ("a: 1\n", {"a": True}, "a: true\n"),
    "a new entry, at the file's indentation": (
        "s:\n    a:\n        k: 1\n# next\nt: 1\n",
        {"s": {"a": {"k": 1}, "b": {"k": ["*", "no"]}}, "t": 1},
        's:\n    a:\n        k: 1\n    b:\n        k: ["*", "no"]\n# next\nt: 1\n',
    ),
    "entries that are set apart": (
        "s:\n  a: 1\n\n  b: 2\n",
        {"s": {"a": 1, "b": 2, "c": 3}},
        "s:\n  a: 1\n\n  b: 2\n\n  c: 3\n",
    ),
    "an entry between blank lines": (
        "s:\n  a: 1\n\n  b:\n    k: 2\n\n  # of c\n  c: 3\n",
        {"s": {"a": 1, "c": 3}},
        "s:\n  a: 1\n\n  # of c\n  c: 3\n",
    ),
    "an empty mapping": ("a: {}  # none\n", {"a": {"k": 1}}, "a:  # none\n  k: 1\n"),
    "an absent value": ("a:\nb: 1\n", {"a": {"k": 1}, "b": 1}, "a:\n  k: 1\nb: 1\n"),
    "the last entry": ("a:  # why\n  k: 1\n", {"a": {}}, "a: {}  # why\n"),
    "a bare value": ("a: x  # why\n", {"a": ["x", "y"]}, "a: [x, y]  # why\n"),
    "a flow list": ("a: [x, 'y', z]\n", {"a": ["y", "w", "v"]}, "a: ['y', w, v]\n"),
    "the end of a flow list": ("a: [x, y, z]\n", {"a": ["x"]}, "a: [x]\n"),
    "a flow list over lines": (
        "a: [\n  x,  # ex\n  y,  # why\n  z  # zed\n]\n",
        {"a": ["x", "z", "w"]},
        "a: [\n  x,  # ex\n  z,  # zed\n  w\n]\n",
    ),
    "a dash before a space": ("a: [x, y ]\n", {"a": ["x", "-"]}, 'a: [x, "-" ]\n'),
    "a flow mapping": ("a: {k: 1, j: 2}\n", {"a": {"k": 1, "m": [3]}}, "a: {k: 1, m: [3]}\n"),
    "a list that is not indented": (
        "a:\n- x  # ex\n- y\nb: 1\n",
        {"a": ["x", "z", "w"], "b": 1},
        "a:\n- x  # ex\n- z\n- w\nb: 1\n",
    ),
    "after a block scalar": (
        "s:\n  a: >\n    text\n\n# end\n",
        {"s": {"a": "text\n", "b": 1}},
        "s:\n  a: >\n    text\n  b: 1\n\n# end\n",
    ),
    "a key": ("a:  # why\n  k: 1\n", {Renamed.of("a", "b"): {"k": 1}}, "b:  # why\n  k: 1\n"),
    "only comments": ("# hello\n", {"a": 1}, "# hello\n\na: 1\n"),
    "only a marker": ("---\n", {"a": 1}, "---\n\na: 1\n"),
    "a condition": ("", {"when": '!a.b("#")'}, "when: '!a.b(\"#\")'\n"),
    "hidden characters": ("", {"a": "x\u2028\U000e0001"}, 'a: "x\\u2028\\U000e0001"\n'),
    "wide characters": ("é: 😀\nb: 1\n", {"é": "😀", "b": 2}, "é: 😀\nb: 2\n"),
}


@pytest.mark.parametrize(("before", "data", "after"), CASES.values(), ids=CASES)
def test_only_what_must_change_changes(before, data, after):
    assert rewritten(before.encode(), data, "f").decode() == after
    if before:
        saved_on_windows = ("\ufeff" + text.replace("\n", "\r\n") for text in (before, after))
        before, after = saved_on_windows
        assert rewritten(before.encode(), data, "f").decode() == after


def test_a_missing_final_line_break_stays_missing():
    assert rewritten(b"s:\n  a: 1", {"s": {"a": 1, "b": 2}}, "f") == b"s:\n  a: 1\n  b: 2"


TEXTS = st.sampled_from(
    [*"abcde", "", "no", "010", "a: b", "# x", "x #y", "*", "!x", "a,b", "[x]", "it's", '"', "-"]
) | st.text(st.sampled_from("ab \n:-#'\"\\é😀{?"), max_size=6)
KEYS = st.sampled_from([*"abcdefg", "two words", "a:b", "1", "é"])
VALUES = st.recursive(
    TEXTS | st.integers(-2, 2) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)
MAPPINGS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)


@st.composite
def files(draw):
    data = draw(MAPPINGS)
    options = {
        "default_flow_style": draw(st.sampled_from([None, False, True])),
        "default_style": draw(st.sampled_from([None, None, None, '"'])),
        "indent": draw(st.sampled_from([2, 4])),
        "width": draw(st.sampled_from([20, 200])),
    }
    if options["default_style"]:
        text = json.dumps(data, indent=draw(st.sampled_from([None, 2])), ensure_ascii=False) + "\n"
    else:
        text = yaml.safe_dump(json.loads(json.dumps(data)), allow_unicode=True, **options)
    lines = text.splitlines(keepends=True)
    for number in reversed(range(len(lines))):
        note = draw(st.sampled_from(["{0}\n", "{0}  # note {1}\n", "# note {1}\n{0}\n", "\n{0}\n"]))
        noted = [*lines[:number], note.format(lines[number][:-1], number), *lines[number + 1 :]]
        if Document("", "", "".join(noted).encode()).data == data:
            lines = noted
    text = "".join(lines).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return (draw(st.sampled_from(["", "\ufeff"])) + text).encode()


def mutate(draw, value):
    keys = list(value) if isinstance(value, dict) else list(range(len(value)))
    key = draw(st.sampled_from(keys)) if keys else None
    action = draw(st.sampled_from(["descend", "descend", "add", "remove", "set"]))
    if key is None or action == "add":
        if isinstance(value, dict):
            value[draw(KEYS)] = draw(VALUES)
        else:
            value.insert(draw(st.integers(0, len(value))), draw(VALUES))
    elif action == "remove":
        del value[key]
    elif action == "descend" and isinstance(value[key], dict | list):
        mutate(draw, value[key])
    else:
        value[key] = draw(VALUES)


@settings(max_examples=400)
@given(files(), st.data())
def test_an_edit_changes_just_what_was_meant(content, choices):
    before = Document("", "", content)
    data = copy.deepcopy(before.data)
    for _ in range(choices.draw(st.integers(0, 3))):
        mutate(choices.draw, data)
    result = rewritten(content, data, "f")
    after = Document("", "", result)

    assert json.dumps(after.data or {}, sort_keys=True) == json.dumps(data, sort_keys=True)
    assert (yaml.safe_load(result) or {}) == data
    assert result.startswith(b"\xef\xbb\xbf") == content.startswith(b"\xef\xbb\xbf")
    assert result.count(b"\r") == (result.count(b"\n") if b"\r" in content else 0)
    for key, value in before.data.items():
        node = before.nodes[(key,)]
        if key in data and json.dumps(data[key]) == json.dumps(value):
            written = before.text[node.key.start_mark.index : node.last.end_mark.index]
            assert re.sub(r"(\s|# note \d+)+$", "", written) in after.text
    if json.dumps(data) == json.dumps(before.data):
        assert result == content


@settings(max_examples=150)
@given(files(), VALUES)
def test_adding_keeps_every_comment(content, value):
    data = Document("", "", content).data | {"new": value}
    notes = re.compile(rb"# note \d+")
    assert notes.findall(rewritten(content, data, "f")) == notes.findall(content)
