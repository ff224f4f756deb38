import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pinfold_compiler.compile import compile_files
from pinfold_compiler.pin_file import read_pin, render_pin
from pinfold_compiler.pooled import pooled_names
from pinfold_compiler.rules import normalise_uri_glob
from pinfold_compiler.servers import annotated_class
from pinfold_runtime.core.pin import Previous
from pinfold_runtime.core.policy import decode_policy, encode_policy
from pinfold_runtime.core.urls import normalise_uri, uri_matches
from tests.compiler.sample import ROOT, brief, compile_with, files_with, rule
from tests.support.policies import listing, tool


def resolved(section="grants", root=ROOT, **keys):
    policy = compile_with(rule(section=section, **keys), root=root).valid_policy()
    return getattr(policy, section)["r"]


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ({"tools": '"read*"'}, ("read", "read_many")),
        ({"tools": '"*"', "except": '["read*", move]'}, ("mkdir", "write")),
        ({"tools": None, "class": "[write, destructive]"}, ("mkdir", "move", "write")),
        ({"tools": '"m*"', "class": "destructive"}, ("move",)),
        ({"server": "FS"}, ("read",)),
    ],
)
def test_selectors_all_have_to_match(keys, tools):
    grant = resolved(**keys)
    assert (grant.tools, grant.prompts, grant.resources) == ({"fs": tools}, {}, {})


def test_a_guardrail_without_selectors_covers_everything():
    guardrail = resolved("guardrails", to=None, server=None, tools=None, **{"except": "order"})
    assert guardrail.to is None
    assert guardrail.tools["web"] == ("fetch",)
    assert len(guardrail.tools["fs"]) == 5
    assert guardrail.prompts == {"fs": ("summary",)}
    assert guardrail.resources == {"fs": ("*",), "web": ("*",)}


def test_a_guardrail_on_prompts_leaves_tools_alone():
    guardrail = resolved("guardrails", tools=None, prompts='"*"')
    assert (guardrail.tools, guardrail.prompts) == ({}, {"fs": ("summary",)})


def test_disabled_tools_are_in_no_rule_and_classes_can_be_overridden():
    root = ROOT.replace("fs-server", 'fs-server, disabled_tools: "m*", classes: {write: read}')
    policy = compile_with(rule(tools='[move, "*"]'), root=root).policy
    assert policy.servers["fs"].classes == dict.fromkeys(("read", "read_many", "write"), "read")
    assert policy.grants["r"].tools == {"fs": ("read", "read_many", "write")}


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        (None, "destructive"),
        ({}, "destructive"),
        ({"readOnlyHint": "true"}, "destructive"),
        ({"readOnlyHint": True, "destructiveHint": True}, "read"),
        ({"destructiveHint": False}, "write"),
    ],
)
def test_a_class_follows_the_protocols_defaults(hints, expected):
    assert annotated_class({"annotations": hints}) == expected


def test_two_snapshots_give_the_stricter_class_and_both_are_checked():
    files = files_with(rule("args.path != ''"))
    earlier = listing([tool("read", {"file": "string"}, kind="destructive"), tool("gone")])
    pin = replace(read_pin(files["pins/fs.json"]), previous=Previous(0, earlier))
    compilation = compile_files(files | {"pins/fs.json": render_pin(pin)}, "p")
    classes = compilation.draft.servers["fs"].classes
    assert (classes["read"], classes["gone"]) == ("destructive", "read")
    assert brief(compilation.findings) == [("unknown-argument", "path")]


def test_a_grant_lasts_through_its_day():
    assert resolved(expires="2027-01-15").expires == 1_800_057_600  # the 16th, at 00:00 UTC
    assert resolved(expires="2027-01-15T09:00:00+01:00").expires == 1_800_000_000


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("FILE://localhost/srv/./my docs/*", "file:///srv/my%20docs/a", "file:///srv/a"),
        ("https://A.example:443/%61/*", "https://a.example/a/b", "https://a.example/b"),
        ("https://a.example", "https://a.example/", "https://a.example/b"),
        ("https://*.Example/*", "https://a.example/b", "http://a.example/b"),
        ("https://a.example*", "https://a.example/b", "https://b.example/"),
        ("Notes://*", "notes://a/b", "other://a"),
        ("file://*", "file:///etc/passwd", "notes://a"),
    ],
)
def test_resource_globs_are_spelt_as_uris_are(glob, inside, outside):
    assert uri_matches(normalise_uri(inside), normalise_uri_glob(glob))
    assert not uri_matches(normalise_uri(outside), normalise_uri_glob(glob))


def test_the_bytes_depend_on_neither_order_nor_files_nor_spelling():
    one = compile_with(rule(tools="[read, read_many]", to="[team, bot]"))
    keys = "mode: allow, tools: 'rea*', server: [Fs], to: [bot, team, bot]"
    other = compile_with(**{"a/z": f"grants: {{r: {{{keys}}}}}  # a comment"})
    encoded = encode_policy(one.policy)
    assert encoded == encode_policy(other.policy) == encode_policy(decode_policy(encoded))


NAMES = st.sets(st.sampled_from(["a.b", "a_b", "_a", "b__c", "c", "é", "x" * 59, "x" * 60]))


@given(st.dictionaries(st.sampled_from(["a", "a_", "a__b", "a.b", "s" * 64]), NAMES))
def test_pooled_names_are_legal_distinct_and_stable(offered):
    def pooled(offered):
        renamed = pooled_names(offered)
        return {(s, n): renamed[s].get(n, f"{s}__{n}") for s in offered for n in offered[s]}

    names = pooled(offered)
    assert len(set(names.values())) == len(names)
    for (server, name), result in names.items():
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,46}", result)
        assert pooled({server: {name}})[server, name] == result


def test_a_tool_cannot_take_anothers_shortened_name():
    short = pooled_names({"s": ["a.b"]})["s"]["a.b"]
    assert pooled_names({"s": ["a.b", short.removeprefix("s__")]})["s"]["a.b"] != short
