from contextlib import closing

from pinfold_compiler.compile import load_policy
from pinfold_compiler.diff import diff_policies
from pinfold_compiler.keys import SigningKey
from pinfold_compiler.traffic.replay import replay
from pinfold_compiler.traffic.usage import grant_usage, narrowed
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, Journal
from pinfold_runtime.host.journal.exporting import export
from pinfold_runtime.host.journal.query import Filter, Reader
from tests.review.example import TOOLS, grant, write_policy
from tests.review.test_replay import record
from tests.support.policies import listing, policy_files, tool, write_files

POLICY = """\
version: 1
name: acme
servers:
  fs: {command: fs-server}
audiences: {team: {}, ops: {}, idle: {}}
agents:
  bot: {audiences: [team]}
grants:
  # Everything, for now.
  all:
    to: [team, ops]
    server: fs
    tools: "*"
    when: args.path != "/etc"  # never that
    mode: allow
  forgotten:
    to: [idle]
    server: fs
    class: read
    mode: allow
"""


def exported(folder, calls, **filters):
    common = {"kind": "decision", "server": "fs", "method": "tools/call"}
    with closing(Journal(Host())) as journal:
        journal.append([Entry(**common | call) for call in calls])
    key = SigningKey()
    with closing(Reader(Host())) as reader:
        export(reader, Filter(**filters), folder, key.sign, key.public.name)
    return folder


def call(name, decision="allow", **more):
    return {"caller": "bot", "name": name, "decision": decision, **more}


def test_suggest_lists_and_then_narrows_only_the_lines_it_must(pinfold, tmp_path):
    files = policy_files({"pinfold.yaml": POLICY}, {"fs": TOOLS})
    path = write_files(pinfold.cwd / "policies", files) / "pinfold.yaml"
    calls = [call("read"), call("delete", "deny", detail={"cause": "unmatched"})]
    folder = exported(tmp_path / "export", calls)
    output = pinfold("suggest", folder).stdout
    assert "all (to ops, team): 1 of 3 tools used\n  unused on fs: delete, write" in output
    assert "never used by: ops" in output and "forgotten (to idle): 0 of 1 tool used" in output
    assert path.read_text() == POLICY
    (only,) = pinfold.json("suggest", folder, "--grant", "forg*")["grants"]
    assert only["unused"] == {"fs": ["read"]}

    output = pinfold("suggest", folder, "--write").stdout
    assert "narrower" in output and "WIDER" not in output
    kept = POLICY[: POLICY.index("  forgotten")].replace("[team, ops]", "[team]")
    assert path.read_text() == kept.replace('"*"', "[read]")
    assert "every tool was used" in pinfold("suggest", folder).stdout


def test_a_grant_that_cannot_be_narrowed_holds_up_no_other(pinfold, tmp_path):
    mixed = grant("team", ["read", "write"], when="!has(args.lines) || args.lines < 9")
    write_policy(pinfold, {"grants.mixed": mixed})
    done = pinfold("suggest", exported(tmp_path / "export", [call("write")]), "--write")
    assert 'narrow "mixed" by hand' in done.stderr and '"lines"' in done.stderr
    assert list(load_policy(pinfold.cwd / "policies").grants) == ["mixed"]


def test_an_export_that_would_mislead_is_refused(pinfold, tmp_path):
    write_policy(pinfold)
    partial = exported(tmp_path / "partial", [call("read")], caller="bot")
    assert "filtered by caller" in pinfold("suggest", partial, "--write", exits=1).stderr
    quiet = exported(tmp_path / "quiet", [], until=1.0)
    assert "holds no calls" in pinfold("suggest", quiet, "--write", exits=1).stderr


def test_narrowing_changes_no_recorded_call_and_gives_nothing(tmp_path):
    grants = {
        "loose": grant("team", "*", when='args.path == "/a"', **{"except": "delete"}),
        "strict": grant("team", "*", "approve"),
        "both": grant("ops", "*", server=["fs", "other"]),
        "mixed": grant("ops", "delete", prompts="*"),
    }
    document = {
        "version": 1,
        "name": "acme",
        "servers": {"fs": {"command": "a"}, "other": {"command": "b"}},
        "audiences": {"team": {}, "ops": {}},
        "grants": grants,
    }
    offered = listing([*TOOLS, tool("*", {"path": "string"})], [{"name": "review"}])
    folder = write_files(
        tmp_path / "policies", policy_files({"p.yaml": document}, {"fs": offered, "other": offered})
    )
    before = load_policy(folder)
    records = [record(before, "read", "team", {"path": path}) for path in ("/a", "/b")]
    records.append(record(before, "*", "ops"))
    edit, _ = narrowed(folder, grant_usage(before, grants, records, 0).grants)
    edit.save()
    after = load_policy(folder)
    assert {name: rule.tools for name, rule in after.grants.items()} == {
        "loose": {"fs": ("read",)},
        "strict": {"fs": ("read",)},
        "both": {"fs": ("*",)},
        "mixed": {},
    }
    assert after.grants["mixed"].prompts == {"fs": ("review",)}
    assert not diff_policies(before, after).is_wider
    assert not replay(before, after, records, 0).changed
