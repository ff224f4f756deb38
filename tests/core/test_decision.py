import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target, selects
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.pin import Listing, Pin
from pinfold_runtime.core.policy import (
    Agent,
    Audience,
    Launch,
    Policy,
    Rule,
    Server,
    decode_policy,
    encode_policy,
)
from pinfold_runtime.core.values import encode_sorted
from pinfold_runtime.host.volume import LocalVolume

MODES = ["allow", "confirm", "approve", "deny"]
TOOLS = ["a", "b"]
NOW = 1000
# Each condition beside its meaning. A missing `n` raises, as it is an error in CEL.
CONDITIONS = {
    None: lambda args: True,
    "args.n > 1": lambda args: args["n"] > 1,
    "args.n == 2.0": lambda args: args["n"] == 2,
    "has(args.n)": lambda args: "n" in args,
    "!has(args.n) || args.n < 1": lambda args: "n" not in args or args["n"] < 1,
}
MEMBERSHIPS = {"team": {"team"}, "public": {"public"}, "bot": {"bot", "team"}}


def policy_of(grants, guardrails=(), enabled=True):
    listing = Listing(tools={name: {"inputSchema": {}} for name in TOOLS})
    pin = Raw(encode_sorted(Pin(version=1, launch="", protocol="", listing=listing)))
    server = Server(
        launch=Launch(command="x"), pin=pin, classes=dict.fromkeys(TOOLS, "write"), enabled=enabled
    )
    return Policy(
        version=1,
        name="p",
        servers={"s": server},
        audiences={"team": Audience(), "public": Audience()},
        agents={"bot": Agent(audiences=("team",))},
        grants={f"grant{n}": rule for n, rule in enumerate(grants)},
        guardrails={f"guardrail{n}": rule for n, rule in enumerate(guardrails)},
    )


def decide(policy, who="bot", tool="a", args=None, now=NOW):
    evaluator = Evaluator(policy)
    permit = evaluator.permit(caller_named(policy, who), Target("s", tool))
    return evaluator.decide(permit, args or {}, Situation(now, {"home": "/home/u"}))


def rule(mode="allow", **fields):
    return Rule(**{"mode": mode, "tools": {"s": ("a",)}, **fields})


def model(grants, guardrails, who, tool, args):
    def matches(each, on_error):
        if tool not in each.tools["s"] or not (each.to is None or MEMBERSHIPS[who] & set(each.to)):
            return False
        try:
            return (each.expires is None or each.expires > NOW) and CONDITIONS[each.when](args)
        except KeyError:
            return on_error

    loosest = min((MODES.index(g.mode) for g in grants if matches(g, False)), default=3)
    return MODES[max([loosest, *(MODES.index(g.mode) for g in guardrails if matches(g, True))])]


def rules(modes, to, expires):
    tools = st.sets(st.sampled_from(TOOLS)).map(lambda names: {"s": tuple(sorted(names))})
    when = st.sampled_from(list(CONDITIONS))
    return st.builds(rule, st.sampled_from(modes), to=to, tools=tools, when=when, expires=expires)


names = st.sets(st.sampled_from(list(MEMBERSHIPS)), min_size=1).map(lambda s: tuple(sorted(s)))
a_grant = rules(MODES[:3], names, st.sampled_from([None, None, NOW, NOW + 1]))
a_guardrail = rules(MODES[1:], st.none() | names, st.none())
a_call = st.tuples(
    st.sampled_from(list(MEMBERSHIPS)),
    st.sampled_from(TOOLS),
    st.fixed_dictionaries({}, optional={"n": st.sampled_from([0, 1, 1.5, 2, 2.0, 3])}),
)
some_grants, some_guardrails = st.lists(a_grant, max_size=6), st.lists(a_guardrail, max_size=3)


@given(some_grants, some_guardrails, a_call)
def test_the_decision_equals_a_separate_model(grants, guardrails, call):
    assert decide(policy_of(grants, guardrails), *call).mode == model(grants, guardrails, *call)


@given(some_grants, some_guardrails, a_call, st.data())
def test_rule_order_never_matters(grants, guardrails, call, data):
    shuffled = [data.draw(st.permutations(each)) for each in (grants, guardrails)]
    assert (
        decide(policy_of(*shuffled), *call).mode
        == decide(policy_of(grants, guardrails), *call).mode
    )


@given(some_grants, some_guardrails, a_grant, a_guardrail, a_call)
def test_a_grant_never_tightens_and_a_guardrail_never_loosens(grants, rails, grant, rail, call):
    def strictness(*sections):
        return MODES.index(decide(policy_of(*sections), *call).mode)

    assert (
        strictness([*grants, grant], rails)
        <= strictness(grants, rails)
        <= strictness(grants, [*rails, rail])
    )


def test_the_decision_names_its_rule_and_every_guardrail_that_matched():
    grants = [rule("approve", approvers=("lead",)), rule("approve"), rule(when="false")]
    rails = [rule("confirm"), rule("approve", approvers=("security",)), rule("deny", when="false")]
    decision = decide(policy_of(grants, rails))
    assert (decision.mode, decision.cause, decision.rule) == ("approve", "grant", "grant1")
    assert [name for name, _ in decision.matched] == ["grant1", "guardrail1", "guardrail0"]
    failed = decide(policy_of([rule()], [rule("deny", when="args.n > 1")]))
    assert (failed.cause, failed.rule) == ("guardrail", "guardrail0")
    assert "could not be evaluated: Key not found" in failed.detail


@pytest.mark.parametrize(
    ("kind", "name", "is_selected"),
    [
        ("tool", "a", True),
        ("tool", "p", False),
        ("prompt", "p", True),
        ("prompt", "a", False),
        ("resource", "n://docs/a", True),
        ("resource", "n://docs/secret", False),
        ("resource", "n://keys/a", False),
    ],
)
def test_a_name_of_one_kind_selects_nothing_of_another(kind, name, is_selected):
    chosen = rule(
        prompts={"s": ("p",)}, resources={"s": ("n://docs/*",)}, except_resources=("*/secret",)
    )
    assert selects(chosen, Target("s", name, kind)) is is_selected
    policy = policy_of([chosen])
    permit = Evaluator(policy).permit(caller_named(policy, "bot"), Target("s", name, kind))
    assert bool(permit.grants) is is_selected
    theirs = policy_of([replace(chosen, to=("public",))])
    assert not Evaluator(theirs).permit(caller_named(theirs, "bot"), Target("s", name, kind)).grants


def test_arguments_are_checked_under_the_snapshot_that_is_live():
    policy = policy_of([rule(), rule("confirm", when="args.n > 1")], [rule("deny", when="false")])
    evaluator, seen = Evaluator(policy), []
    permit = evaluator.permit(caller_named(policy, "bot"), Target("s", "a"))
    strict = Listing(tools={"a": {"inputSchema": {"required": ["n"]}}})
    causes = [
        evaluator.decide(permit, {}, Situation(), each).cause for each in (None, strict, Listing())
    ]
    assert causes == ["grant", "arguments", "not-granted"]
    evaluator.decide(
        permit, {}, Situation(), trace=lambda name, _, outcome, __: seen.append((name, outcome))
    )
    assert seen == [("grant0", "matched"), ("grant1", "error"), ("guardrail0", "false")]


@pytest.mark.parametrize(("url", "mode"), [(None, "deny"), ("https://s.example", "allow")])
def test_links_are_followed_only_for_a_local_server(tmp_path, url, mode):
    (tmp_path / "out").symlink_to("/")
    policy = policy_of([rule(when=f'args.path.within("{tmp_path}")')])
    policy.servers["s"] = replace(policy.servers["s"], launch=Launch(url=url))
    evaluator = Evaluator(policy, LocalVolume())
    permit = evaluator.permit(caller_named(policy, "bot"), Target("s", "a"))
    assert evaluator.decide(permit, {"path": f"{tmp_path}/out/etc"}, Situation()).mode == mode


def test_a_disabled_server_grants_nothing():
    policy = policy_of([rule()], enabled=False)
    assert Evaluator(policy).grants_on(caller_named(policy, "bot"), "s") == ()
    assert decide(policy_of([rule()], enabled=False)).cause == "not-granted"


@pytest.mark.parametrize(
    ("grants", "rails", "is_listed"),
    [
        ([rule(when="false")], [], True),
        ([rule(expires=NOW)], [], False),
        ([rule()], [rule("deny")], False),
        ([rule()], [rule("deny", when="true"), rule("approve")], True),
        ([rule(to=("public",))], [], False),
    ],
)
def test_what_is_listed(grants, rails, is_listed):
    policy = policy_of(grants, rails)
    permit = Evaluator(policy).permit(caller_named(policy, "bot"), Target("s", "a"))
    assert permit.is_listed(NOW) is is_listed


@pytest.mark.parametrize(
    "when",
    [
        'agent.name == "bot" && "team" in agent.audiences',
        'tool.server == "s" && tool.name == "a" && tool.class == "write"',
        '"/home/u/x".within(host.home)',
        'now == timestamp("1970-01-01T00:16:40Z") // a comment',
        'size("ab") > 1.5 && now.getFullYear() > 1.5',
        '"https://A.example/b".host() == "a.example"',
    ],
)
def test_what_a_condition_can_read(when):
    assert decide(policy_of([rule(when=when)])).mode == "allow"


def test_without_a_time_nothing_expires_and_now_is_an_error():
    assert decide(policy_of([rule(expires=1)]), now=None).mode == "allow"
    assert decide(policy_of([rule(when="now.getFullYear() > 0")]), now=None).mode == "deny"


@pytest.mark.parametrize(
    ("when", "args"),
    [
        ('args.v == "ok"', {"v": "ok\0not"}),
        ('args.v.ok == "y"', {"v": {"ok\0not": "y"}}),
        ('"ok" in args.v', {"v": ["ok\0not"]}),
        ('args["v"] == "ok"', {"v": "ok\0not"}),
        ("args.v != 1", {"v": float("nan")}),
        ("args.v > 0", {"v": 2**63}),
        ('!args.v.contains("..")', {"v": ["x"]}),
        ("args.v", {"v": "true"}),
        ("args.v", {"v": 1}),
        ("args.v.all(x, x == 0)", {"v": [0] * 50_000}),
        ('args.v.within("/")', {"v": "relative"}),
        ("true) || (true", {}),
        ("true\0 && false", {}),
        ("true" + " " * 10_000, {}),
        ("(" * 3000 + "true" + ")" * 3000, {}),
    ],
    ids=range(15),
)
def test_what_cannot_be_evaluated_counts_against_the_caller(when, args):
    assert decide(policy_of([rule(when=when)]), args=args).cause == "unmatched"
    negated = rule("deny", when=f"!({when})")
    assert decide(policy_of([rule()], [negated]), args=args).mode == "deny"


def test_a_condition_on_all_of_args_sees_them_all():
    policy = policy_of([rule(when='!("force" in args) && size(args) == 1')])
    assert [decide(policy, args={name: 1}).mode for name in ("n", "force")] == ["allow", "deny"]


def test_an_argument_that_a_condition_does_not_name_cannot_fail_it():
    assert (
        decide(policy_of([rule(when="args.n == 1")]), args={"n": 1, "blob": "\0"}).mode == "allow"
    )


@pytest.mark.parametrize(
    ("old", "new"), [(b'"version":1}', b'"version":2}'), (b'"mode"', b'"unless":1,"mode"')]
)
def test_a_policy_from_a_later_release_is_refused_whole(old, new):
    encoded = encode_policy(policy_of([rule()]))
    assert decode_policy(encoded) == policy_of([rule()])
    with pytest.raises(PinfoldError) as refused:
        decode_policy(encoded.replace(old, new))
    assert "upgrade" in refused.value.help
