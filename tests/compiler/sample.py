"""A small policy with tools of the usual shapes, to which each test adds its own lines."""

from pinfold_compiler.compile import compile_files
from pinfold_compiler.lint import lint
from tests.support.policies import listing, policy_files, tool

NOW = 1_800_000_000  # 2027-01-15
TEXTS = {"type": "array", "items": {"type": "string"}}
ROOT = """\
version: 1
name: acme
servers:
  fs: {command: fs-server}
  web: {url: "https://web.example/mcp"}
audiences:
  team:
  public:
agents:
  bot: {audiences: team}
"""
ORDER = {
    "name": "order",
    "annotations": {"destructiveHint": False},
    "inputSchema": {
        "type": "object",
        "properties": {
            "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
            "payer": {"oneOf": [{"$ref": "#/$defs/card"}, {"$ref": "#/$defs/bank"}]},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "speed": {"enum": ["slow", "fast"]},
            "extra": {"type": "object"},
        },
        "required": ["lines", "payer", "note", "speed", "extra"],
        "$defs": {
            "line": {
                "type": "object",
                "properties": {"count": {"type": "integer"}, "part": {"$ref": "#/$defs/line"}},
                "required": ["count"],
            },
            "card": {"type": "object", "properties": {"card": {"type": "string"}}},
            "bank": {"type": "object", "properties": {"iban": {"type": "string"}}},
        },
    },
}
LISTINGS = {
    "fs": listing(
        [
            tool("read", {"path": "string"}, {"head": "number"}),
            tool("read_many", {"paths": TEXTS}),
            tool("mkdir", {"path": "string"}, kind="write"),
            tool("move", {"source": "string", "destination": "string"}, kind="destructive"),
            tool(
                "write",
                {"path": "string"},
                {"overwrite": {"type": "boolean", "default": True}},
                kind="destructive",
            ),
        ],
        prompts=[{"name": "summary", "arguments": [{"name": "topic", "required": True}]}],
    ),
    "web": listing(
        [
            tool("fetch", {"url": "string"}, {"limit": {"type": "integer", "default": 5000}}),
            ORDER,
        ]
    ),
}


def files_with(text="", root=ROOT, listings=LISTINGS, **others):
    documents = {f"{name}.yaml": content for name, content in others.items()}
    return policy_files({"pinfold.yaml": root, "rules.yaml": text, **documents}, listings)


def compile_with(*args, **options):
    return compile_files(files_with(*args, **options), "policies")


def findings_in(*args, prove=False, **options):
    return lint(compile_with(*args, **options), NOW, prove)


def marked(finding):
    place = finding.place
    return place.text[place.column - 1 : place.end_column - 1]


def brief(findings):
    """Each finding's id and the text that it underlines."""
    return [(finding.id, marked(finding)) for finding in findings]


def rule(when=None, tools="read", server="fs", section="grants", mode=None, **more):
    """One rule for `team`, as YAML. `when` goes in as it is."""
    mode = mode or {"grants": "allow", "guardrails": "deny"}[section]
    keys = {"to": "team", "server": server, "tools": tools, "mode": mode, "when": when, **more}
    lines = [f"    {key}: {value}\n" for key, value in keys.items() if value is not None]
    return f"{section}:\n  r:\n{''.join(lines)}"
