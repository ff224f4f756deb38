"""Seeded policies of three sizes, with pins and one test for each rule, and the same in Rego.

python -m benchmarks.workload usual FOLDER
"""

import json
import random
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_runtime.core.pin import PIN_VERSION, Listing, Pin
from pinfold_runtime.core.policy import Launch


@dataclass(frozen=True)
class Size:
    servers: int
    tools: int
    rules: int
    agents: int


SIZES = {
    "small": Size(servers=2, tools=50, rules=20, agents=10),
    "usual": Size(servers=20, tools=500, rules=200, agents=100),
    "large": Size(servers=200, tools=5000, rules=2000, agents=1000),
}

VERBS = {
    "get": "read",
    "list": "read",
    "search": "read",
    "update": "write",
    "delete": "destructive",
}
WORDS = (
    "account branch calendar channel comment customer document event invoice issue label message "
    "order page project record release report review table task ticket user"
)
# A CEL condition, the same in Rego, and arguments that meet it. N differs from rule to rule.
CONDITIONS = [
    (
        'args.path.within("/srv/area<N>")',
        'startswith(input.args.path, "/srv/area<N>/")',
        {"path": "/srv/area<N>/notes.txt"},
    ),
    (
        'has(args.url) && args.url.host() == "h<N>.example"',
        "regex.match(`^https://h<N>\\.example/`, input.args.url)",
        {"url": "https://h<N>.example/a"},
    ),
    (
        'has(args.limit) && args.limit <= 1<N> && args.query.matches("^q<N>-[a-z]+$")',
        "input.args.limit <= 1<N>\n\tregex.match(`^q<N>-[a-z]+$`, input.args.query)",
        {"limit": 5, "query": "q<N>-open"},
    ),
    (
        'has(args.labels) && args.labels.exists(label, label in ["l<N>", "m<N>"])',
        'some label in input.args.labels\n\tlabel in {"l<N>", "m<N>"}',
        {"labels": ["other", "l<N>"]},
    ),
]


class Workload:
    def __init__(self, size, seed=0):
        self._random = random.Random(seed)
        self.audiences = [f"group{n}" for n in range(max(2, size.agents // 10))]
        self.agents = {
            f"agent{n}": {"audiences": self._random.sample(self.audiences, 2)}
            for n in range(size.agents)
        }
        self.tools = {
            f"server{n}": dict(self._tool(i) for i in range(size.tools // size.servers))
            for n in range(size.servers)
        }
        self.sections = {s: {"grants": {}, "guardrails": {}, "tests": {}} for s in self.tools}
        self._rego = {}
        servers = list(self.tools)
        for number in range(size.rules):
            self._add_rule(number, servers[number % len(servers)], number // len(servers))

    def _prose(self, words):
        return " ".join(self._random.choices(WORDS.split(), k=words)).capitalize() + "."

    def _tool(self, number):
        verb = list(VERBS)[number % len(VERBS)]
        name = f"{verb}_{self._random.choice(WORDS.split())}_{number}"
        types = {"path": "string", "query": "string", "url": "string", "limit": "integer"}
        properties = {k: {"type": v, "description": self._prose(8)} for k, v in types.items()}
        properties["labels"] = {"type": "array", "items": {"type": "string"}}
        schema = {"type": "object", "properties": properties, "required": ["path", "query"]}
        hints = {"readOnlyHint": VERBS[verb] == "read", "destructiveHint": verb == "delete"}
        about = self._prose(30)
        return name, {
            "name": name,
            "description": about,
            "inputSchema": schema,
            "annotations": hints,
        }

    def _add_rule(self, number, server, turn):
        """Every fifth rule of a server is a guardrail on what the grant before it opens."""
        sections, name = self.sections[server], f"rule{number}"
        when, rego, args = json.loads(
            json.dumps(CONDITIONS[(turn + (turn % 5 == 4)) % 4]).replace("<N>", str(number))
        )
        args = {"path": "/tmp/a", "query": "", **args}
        if turn % 5 == 4:
            grant = list(sections["grants"])[-1]
            test = sections["tests"][grant]
            rule = {"server": server, "tools": [test["tool"]], "when": when, "mode": "deny"}
            changed = {k: v for k, v in args.items() if v not in ("/tmp/a", "")}
            test = {**test, "args": test["args"] | changed, "expect": "deny"}
        else:
            verb, to = self._random.choice(list(VERBS)[:4]), self._random.choice(self.audiences)
            names = [tool for tool in self.tools[server] if tool.startswith(verb)]
            selectors = [{"tools": [f"{verb}_*"]}, {"tools": names[:3]}, {"class": [VERBS[verb]]}]
            mode = self._random.choice(["allow", "allow", "confirm", "approve"])
            selector = self._random.choice(selectors)
            rule = {"to": [to], "server": server, **selector, "when": when, "mode": mode}
            test = {"as": to, "server": server, "tool": names[0], "args": args, "expect": mode}
        sections["guardrails" if rule["mode"] == "deny" else "grants"][name] = rule
        sections["tests"][name] = test
        self._rego[name] = rego

    def files(self):
        """The policy folder's content, by relative path."""
        audiences = {name: {} for name in self.audiences}
        documents = {
            "pinfold.yaml": {"version": 1, "name": "workload"},
            "callers.yaml": {"audiences": audiences, "agents": self.agents},
        }
        files = {}
        for server, tools in self.tools.items():
            launch = Launch(command=f"/opt/{server}")
            entry = {"servers": {server: {"command": launch.command}}}
            documents[f"servers/{server}.yaml"] = entry | self.sections[server]
            pin = Pin(
                version=PIN_VERSION,
                launch=launch.digest(),
                protocol="2025-11-25",
                capabilities={"tools": {}},
                listing=Listing(tools=tools),
            )
            files[pin_name(server)] = render_pin(pin)
        return files | {name: _as_yaml(document) for name, document in documents.items()}

    def rego_files(self):
        """The same decisions and tests for OPA. It checks no schemas, and has no pins to read."""
        classes = {
            server: {name: VERBS[name.partition("_")[0]] for name in tools}
            for server, tools in self.tools.items()
        }
        rules, tests = [_REGO_DECISION], ["package pinfold"]
        for sections in self.sections.values():
            for section in ("grants", "guardrails"):
                rules += [self._as_rego(section, *named) for named in sections[section].items()]
            for name, test in sections["tests"].items():
                call = {"audiences": [test["as"]]} | {
                    k: test[k] for k in ("server", "tool", "args")
                }
                expected = f'decision == "{test["expect"]}" with input as {json.dumps(call)}'
                tests.append(f"test_{name} if {{\n\t{expected}\n}}")
        return {
            "policy.rego": "\n\n".join(rules).encode(),
            "policy_test.rego": "\n\n".join(tests).encode(),
            "data.json": json.dumps({"classes": classes, "agents": self.agents}).encode(),
        }

    def _as_rego(self, section, name, rule):
        lines = [f'input.server == "{rule["server"]}"']
        lines += [f'"{to}" in input.audiences' for to in rule.get("to", ())]
        if "class" in rule:
            lines.append(f'data.classes[input.server][input.tool] == "{rule["class"][0]}"')
        elif "*" in rule["tools"][0]:
            lines.append(f'glob.match("{rule["tools"][0]}", [], input.tool)')
        else:
            lines.append(f"input.tool in {json.dumps(rule['tools'])}")
        body = "\n\t".join([*lines, self._rego[name]])
        strictness = ["allow", "confirm", "approve", "deny"].index(rule["mode"])
        return f"{section} contains {strictness} if {{\n\t{body}\n}}"


_REGO_DECISION = """package pinfold

modes := ["allow", "confirm", "approve", "deny"]

decision := modes[max({min(grants | {3})} | guardrails)]"""


def _as_yaml(document):
    plain = json.loads(json.dumps(document))  # no value is shared, so none becomes an alias
    options = {"sort_keys": False, "default_flow_style": None, "width": 200}
    return yaml.dump(plain, Dumper=yaml.CSafeDumper, **options).encode()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_policy(folder, size="usual", seed=0):
    return write_files(Path(folder), Workload(SIZES[size], seed).files())


if __name__ == "__main__":
    write_policy(sys.argv[2], sys.argv[1])
