"""A small policy that the review tests vary."""

import copy

from tests.support.policies import compiled, listing, policy_files, tool, write_files

TOOLS = [
    tool("read", {"path": "string"}, {"lines": "integer"}, description="Read a file."),
    tool("write", {"path": "string", "text": "string"}, kind="write"),
    tool("delete", {"path": "string"}, kind="destructive"),
]
POLICY = {
    "version": 1,
    "name": "acme",
    "servers": {"fs": {"command": "fs-server", "env": {"TOKEN": "${secret:fs}"}}},
    "audiences": {"team": {}, "ops": {}},
    "agents": {"bot": {"audiences": ["team"]}},
    "grants": {
        "reads": {"to": "team", "server": "fs", "class": "read", "mode": "allow"},
        "all": {"to": "ops", "server": "fs", "tools": "*", "mode": "allow"},
    },
    "guardrails": {"ask": {"class": "destructive", "mode": "confirm"}},
}


def document(changes=None):
    """The policy with values set by dotted path. None removes a key."""
    changed = copy.deepcopy(POLICY)
    for path, value in (changes or {}).items():
        *steps, last = path.split(".")
        place = changed
        for step in steps:
            place = place.setdefault(step, {})
        if value is None:
            del place[last]
        else:
            place[last] = copy.deepcopy(value)
    return changed


def policy(changes=None, tools=TOOLS, **more):
    return compiled(document(changes), {"fs": listing(tools, **more)}).valid_policy()


def write_policy(pinfold, changes=None, tools=TOOLS):
    files = policy_files({"pinfold.yaml": document(changes)}, {"fs": tools})
    write_files(pinfold.cwd / "policies", files)


def commit(pinfold):
    if not (pinfold.cwd / ".git").exists():
        pinfold.git("init", "-q", "-b", "main")
    pinfold.git("add", "-A")
    pinfold.git("commit", "-q", "--allow-empty", "-m", "policy")


def grant(to, tools, mode="allow", **more):
    return {"to": to, "server": "fs", "tools": tools, "mode": mode, **more}
