import json

import pytest

from pinfold_runtime.core.arguments import MAX_DEPTH, ArgumentCheck, prompt_schema

PATH = {"properties": {"path": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "args", "problem"),
    [
        (PATH, {"path": "x"}, None),
        (PATH, {"path": 1}, "path: 1 is not of type"),
        (PATH, {"other": 1}, 'no argument "other"'),
        ({}, {"other": 1}, None),
        ({"properties": {}, "additionalProperties": False}, {"other": 1}, "other"),
        ({**PATH, "additionalProperties": True}, {"other": 1}, None),
        ({**PATH, "additionalProperties": {}}, {"other": 1}, None),
        ({**PATH, "additionalProperties": True}, {"PATH": "x"}, "letter case"),
        (
            {"properties": {"kiss": {}}, "additionalProperties": True},
            {"\u212ai\u017fs": 1},
            "letter case",
        ),
        ({**PATH, "patternProperties": {"^x-": {}}}, {"x-a": 1}, None),
        ({**PATH, "patternProperties": {"^x-": {}}}, {"y": 1}, "no argument"),
        ({"anyOf": [PATH, {"properties": {"url": {}}}]}, {"url": 1}, None),
        ({"$ref": "#/$defs/a", "$defs": {"a": PATH}}, {"other": 1}, "no argument"),
        ({"properties": {"to": PATH}}, {"to": {"path": "a", "Path": "b"}}, "letter case"),
        ({"properties": {"to": PATH}}, {"to": {"Path": "b"}}, "letter case"),
        ({"properties": {"env": {}}}, {"env": {"proxy": 1, "PROXY": 1}}, None),
        ({"properties": {"env": {}, "path": {}}}, {"env": {"PATH": 1}}, None),
        ({"properties": {"n": {"maximum": 2**64}}}, {"n": 2**64 + 1}, "maximum"),
        ({"anyOf": [PATH]}, {"other": 1}, "no argument"),
        ({"$ref": "#/$defs/a/0", "$defs": {"a": [PATH]}}, {"other": 1}, "cannot be used"),
        ({"$ref": "#/$defs/a/oneOf/0", "$defs": {"a": {"oneOf": [PATH]}}}, {"b": 1}, "no argument"),
        ({"$ref": "#/title/x/y", "title": "t"}, {}, "cannot be used"),
        ({**PATH, "if": False, "then": {"$ref": "#"}}, {"path": "x"}, None),
        ({"properties": {"to": {"items": PATH}}}, {"to": [{"path": "a"}]}, None),
        ({"properties": {"to": {"items": PATH}}}, {"to": [{"PATH": "a"}]}, "letter case"),
        ({**PATH, "patternProperties": {"^x-": {}}}, {"path": "a", "x-a": 1}, None),
        ({"type": "nonsense"}, {}, "cannot be used"),
    ],
)
def test_arguments_against_a_schema(schema, args, problem):
    found = ArgumentCheck(schema).problem(args)
    assert found is None if problem is None else problem in found


def test_a_reference_to_a_file_is_never_read(tmp_path):
    (tmp_path / "anything.json").write_text("{}")
    check = ArgumentCheck({"$ref": (tmp_path / "anything.json").as_uri()})
    assert "cannot be used" in check.problem({})


def test_a_prompts_arguments_are_text_and_a_malformed_one_is_ignored():
    check = ArgumentCheck(prompt_schema({"arguments": [{"name": "a", "required": True}, {}, 7]}))
    assert [check.problem(args) is None for args in ({"a": "x"}, {"a": 1}, {})] == [
        True,
        False,
        False,
    ]
    assert "letter case" in check.undeclared("A")
    assert ArgumentCheck(prompt_schema({"arguments": 7})).undeclared("a") is None


def nested(levels, leaf="1"):
    return json.loads('{"a":' * levels + leaf + "}" * levels)


def test_nesting_just_under_and_over_the_limit():
    assert ArgumentCheck({}).problem(nested(MAX_DEPTH)) is None
    assert "nested deeper" in ArgumentCheck({}).problem(nested(MAX_DEPTH + 1))


def test_a_deep_failure_in_a_recursive_union_is_not_explained():
    branch = {"type": "object", "properties": {"a": {"$ref": "#"}}}
    check = ArgumentCheck({"anyOf": [{**branch, "required": ["x"]}, {**branch, "required": ["y"]}]})
    assert check.problem(nested(60)) == "they break the tool's input schema"
