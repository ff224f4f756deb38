"""The share of realistic edits to a condition that proofs decide, and how long each takes.

    python -m benchmarks.proofs [--edits 400] [--seed 0] [--show]

The conditions are model-written. An edit swaps one for another of its family, adds or drops a
clause, or adds or drops a rule. It stands in a grant or a guardrail, beside other rules or alone.
"""

import argparse
import json
import random
import statistics
import time
from collections import Counter

from pinfold_compiler.proofs import Prover
from pinfold_runtime.core.decision import Target
from tests.support.policies import compiled, tool

NOW = 1_800_000_000
TEXTS = {"type": "array", "items": {"type": "string"}}
EDITS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"old": {"type": "string"}, "new": {"type": "string"}},
        "required": ["old", "new"],
    },
}
# Whether the server is local, a tool, and conditions that people might write for it.
FAMILIES = [
    (
        True,
        tool("write_file", {"path": "string", "content": "string"}, {"append": "boolean"}),
        [
            'args.path.within("/srv")',
            'args.path.within("/srv/docs")',
            'args.path.within("/srv/docs") || args.path.within("/tmp/agent")',
            'args.path.within("/srv") && !args.path.within("/srv/secrets")',
            'args.path.startsWith("/srv/docs/")',
            "args.path.within(host.workspace)",
            'args.path.within(host.home + "/.ssh")',
            'args.path.endsWith(".md")',
            'args.path.matches(r"\\.(md|txt|rst)$")',
            'args.path.matches(r"(^|/)\\.env(\\.[a-z]+)?$")',
            "size(args.content) <= 10000",
            "size(args.content) <= 100000",
            "has(args.append) && args.append",
        ],
    ),
    (
        True,
        tool("edit_files", {"paths": TEXTS, "edits": EDITS}, {"dry_run": "boolean"}),
        [
            'args.paths.all(p, p.within("/srv/app"))',
            'args.paths.all(p, p.within("/srv/app/src") || p.within("/srv/app/tests"))',
            'args.paths.exists(p, p.within("/srv/app/deploy"))',
            '!args.paths.exists(p, p.endsWith(".lock"))',
            "size(args.paths) <= 5",
            "size(args.edits) <= 20",
            'args.edits.all(e, !e.new.contains("sudo"))',
            "!has(args.dry_run) || !args.dry_run",
        ],
    ),
    (
        True,
        tool("fetch", {"url": {"type": "string", "format": "uri"}}, {"max_length": "integer"}),
        [
            'args.url.host() == "docs.corp.example"',
            'args.url.host() in ["docs.corp.example", "wiki.corp.example"]',
            'args.url.host().endsWith(".corp.example")',
            'args.url.host().endsWith("corp.example")',
            'args.url.host().matches(r"^[a-z]+\\.corp\\.example$")',
            'args.url.startsWith("https://")',
            'args.url.startsWith("https://docs.corp.example/")',
            'args.url.host() in ["localhost", "127.0.0.1"]',
            "!has(args.max_length) || args.max_length <= 20000",
        ],
    ),
    (
        False,
        tool("send", {"to": "string", "subject": "string", "body": "string"}, {"cc": TEXTS}),
        [
            'args.to.endsWith("@corp.example")',
            'args.to.endsWith("corp.example")',
            'args.to.matches(r"^[a-z0-9._-]+@(corp|partner)\\.example$")',
            'args.to in ["ops@corp.example", "help@corp.example"]',
            '!has(args.cc) || args.cc.all(c, c.endsWith("@corp.example"))',
            "!has(args.cc) || size(args.cc) <= 3",
            'args.subject.startsWith("[bot]")',
            'args.body.matches("(?i)password|secret")',
            'now.getHours("Europe/Paris") >= 9 && now.getHours("Europe/Paris") < 18',
        ],
    ),
    (
        False,
        tool(
            "refund",
            {"amount": {"type": "number", "minimum": 0}, "currency": {"enum": ["EUR", "USD"]}},
            {"quantity": "integer", "reason": "string"},
        ),
        [
            "args.amount <= 100",
            "args.amount < 100",
            "args.amount <= 499.99",
            'args.currency == "EUR" ? args.amount <= 100 : args.amount <= 120',
            'args.currency == "EUR"',
            "has(args.reason) && size(args.reason) >= 10",
            "has(args.quantity) && args.quantity >= 1 && args.quantity <= 3",
            "has(args.quantity) && args.amount * double(args.quantity) <= 500.0",
            'now < timestamp("2028-01-01T00:00:00Z")',
        ],
    ),
    (
        False,
        tool(
            "push",
            {"owner": "string", "repo": "string", "branch": "string"},
            {"force": "boolean", "labels": TEXTS},
        ),
        [
            'args.owner == "acme"',
            'args.owner == "acme" && args.repo in ["site", "docs"]',
            'args.owner + "/" + args.repo in ["acme/site", "acme/docs", "labs/demo"]',
            'args.repo.startsWith("sandbox-")',
            'args.branch != "main"',
            '!(args.branch in ["main", "master"])',
            'args.branch.matches("^(feature|fix)/[a-z0-9-]{1,40}$")',
            'args.branch.startsWith("bot/" + agent.name)',
            "has(args.force) && args.force",
            'has(args.labels) && "automated" in args.labels',
        ],
    ),
    (
        False,
        tool("query", {"sql": "string"}, {"database": "string", "limit": "integer"}),
        [
            'args.sql.startsWith("SELECT ")',
            'args.sql.matches(r"(?i)^\\s*select\\s")',
            'args.sql.matches(r"(?i)^\\s*(select|explain)\\s")',
            'args.sql.matches(r"(?i)\\b(drop|truncate)\\b")',
            '!args.sql.contains(";")',
            'has(args.database) && args.database != "production"',
            "has(args.limit) && args.limit <= 1000",
        ],
    ),
]


def edit(chance):
    """A family's server and tool, and its rules before and after."""
    is_local, definition, conditions = chance.choice(FAMILIES)
    first, second, third, fourth = chance.sample(conditions, 4)
    old, new = chance.choice(
        [(first, second)] * 3
        + [(first, f"({first}) && ({second})"), (first, f"({first}) || ({second})")] * 2
        + [(None, first)]
    )[:: chance.choice([1, -1])]
    if chance.random() < 0.65:
        section, mode = "grants", "allow"
        others = chance.choice(
            [[], [], [("grants", "approve", None)], [("guardrails", "deny", third)]]
        )
    else:
        section, mode = "guardrails", chance.choice(["deny", "approve"])
        others = [("grants", "allow", chance.choice([None, None, fourth]))]
    return is_local, definition, [(section, mode, old), *others], [(section, mode, new), *others]


def policy(is_local, definition, rules):
    server = {"command": "s"} if is_local else {"url": "https://s.example/mcp"}
    document = {"version": 1, "name": "p", "servers": {"s": server}, "audiences": {"team": {}}}
    for number, (section, mode, when) in enumerate(rules):
        rule = {"to": "team", "server": "s", "tools": definition["name"], "mode": mode}
        document.setdefault(section, {})[f"r{number}"] = rule | ({"when": when} if when else {})
    return compiled(document, {"s": [definition]}).valid_policy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each edit and its verdict")
    options = parser.parse_args()
    chance, verdicts, seconds = random.Random(options.seed), Counter(), []
    for _ in range(options.edits):
        is_local, definition, *sides = edit(chance)
        before, after = (policy(is_local, definition, rules) for rules in sides)
        start = time.perf_counter()
        found = Prover(before, after, NOW).compare("team", Target("s", definition["name"]))
        seconds.append(time.perf_counter() - start)
        verdicts[found.verdict] += 1
        if options.show:
            example = json.dumps(found.example)[:100]
            print(found.verdict, example, found.reason, sides[0], sides[1][0], sep=" | ")
    decided = 1 - verdicts["unproved"] / options.edits
    print(f"{decided:.1%} of {options.edits} edits decided: {dict(verdicts)}")
    quantiles = statistics.quantiles(seconds, n=100)
    print(f"seconds: median {quantiles[49]:.3f}, p95 {quantiles[94]:.3f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    main()
