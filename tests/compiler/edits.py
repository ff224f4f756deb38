"""Seeded pairs of policies that differ in their conditions, and calls to try them on."""

import random

from pinfold_compiler.conditions.tree import quoted
from tests.support.policies import compiled, tool

STRINGS = {"type": "array", "items": {"type": "string"}}
ITEM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["name"],
}
TOOL = tool(
    "t",
    required={"path": "string", "text": "string", "n": {"type": "integer", "minimum": -5}},
    optional={
        "url": "string",
        "x": "number",
        "flag": "boolean",
        "kind": {"enum": ["a", "b", "ab"]},
        "tags": STRINGS,
        "items": {"type": "array", "items": ITEM},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "any": {},
    },
)
TEXTS = ["", "a", "b", "ab", "ba", "a\n", "K", "\u212a", "é", "a.b", "a\\b", "/a/b", "a" * 30]
FOLDERS = ["/", "/a", "/a/", "/a/b", "/b", "/A", "/é", "/a/é"]
PATHS = [
    *(f"{folder}/x" for folder in [*FOLDERS, "/e\u0301", "/A/e\u0301", "/home/user/.ssh"]),
    *["/a", "/ab", "/a/../b", "/b/../a/b", "a", "/a/b ", "C:\\a", "/a/link/x", "/b/link/x"],
]
HOSTS = ["a.example", "b.a.example", "xa.example", "10.0.0.1"]
URLS = [
    *(f"https://{host}/" for host in HOSTS),
    *["http://A.example.", "https://a.example@b.test", "https://a.example/\n", "a", "ftp://[::1]"],
]
NUMBERS = [-1, 0, 1, 2, 3, 1.0, 1.5, 0.1, 25, 2**53, 2**53 + 1, float(2**53)]
PATTERNS = [
    *["a", "^a", "b$", "^a*$", "^(a|b)+$", "^.$", "[^a]", r"^\w{2,30}$", r"(^|\.)b", "(?i)^k$"],
    *[r"^a\s?$", r"\bb", "a|^$", r"^[a-b\\]+$", "(a$)?b"],
]


def policy_with(rules, is_local=False):
    """`rules` are a section, a mode and a condition each. Lint errors stay in, on purpose."""
    sections = {"grants": {}, "guardrails": {}}
    for number, (section, mode, when) in enumerate(rules):
        rule = {"to": "team", "server": "s", "tools": "t", "mode": mode}
        sections[section][f"r{number}"] = rule | ({"when": when} if when else {})
    server = {"command": "s"} if is_local else {"url": "https://s.example/mcp"}
    document = {"version": 1, "name": "p", "servers": {"s": server}, "audiences": {"team": {}}}
    return compiled(document | sections, {"s": [TOOL]}).draft


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # A few kinds of test at a time, so that the conditions of one pair bear on each other.
        kinds = [self.on_text, self.on_number, self.on_path, self.on_url, self.on_list, self.other]
        self.kinds = self.random.sample(kinds, self.random.choice([1, 1, 2]))

    def pick(self, *options):
        return self.random.choice(options)

    def literal(self, options):
        value = self.random.choice(options)
        return repr(value) if not isinstance(value, str) else quoted(value)

    def text_test(self, subject, texts=TEXTS):
        one, other = self.literal(texts), self.literal(texts)
        return self.pick(
            f"{subject}.{self.pick('startsWith', 'endsWith', 'contains')}({one})",
            f"{subject} {self.pick('==', '!=')} {one}",
            f"{subject} in [{one}, {other}]",
            f"{subject}.matches({self.literal(PATTERNS)})",
            f"size({subject}) {self.order()} {self.pick(0, 1, 2, 29, 30)}",
        )

    def order(self):
        return self.pick("<", "<=", ">", ">=", "==", "!=")

    def on_text(self):
        return self.text_test(self.pick("args.text", "args.text", "args.note", "args.kind"))

    def on_number(self):
        right = self.pick(self.literal(NUMBERS), self.literal(NUMBERS), "args.x", "args.any")
        return f"{self.pick('args.n', 'args.n', 'args.x')} {self.order()} {right}"

    def on_path(self):
        folder = self.pick(*[self.literal(FOLDERS)] * 4, "host.home", 'host.home + "/.ssh"')
        inside = f"args.path.within({folder})"
        return self.pick(inside, inside, inside, self.text_test("args.path", FOLDERS))

    def on_url(self):
        on_host = self.text_test("args.url.host()", [*HOSTS, ".a.example"])
        return self.pick(on_host, on_host, self.text_test("args.url", URLS), "has(args.url)")

    def on_list(self):
        macro = self.pick("all", "exists")
        on_item = self.pick("i.count > 1", "has(i.count)", "i.name in args.tags")
        return self.pick(
            f"args.tags.{macro}(t, {self.text_test('t', TEXTS[:4])})",
            f"args.items.{macro}(i, {on_item})",
            f"args.tags.{macro}(t, args.tags.{self.pick('all', 'exists')}(u, t == u))",
            f"args.any.{macro}(e, e == 'a')",
            f"['a', 'b'].{macro}(c, args.text.contains(c))",
            f"{self.literal(TEXTS[:4])} in {self.pick('args.tags', 'args.any')}",
            f"size(args.tags) {self.order()} {self.pick(0, 1, 2)}",
            f"args.tags[{self.pick(0, 1)}] == 'a'",
            self.pick("args.tags == []", "has(args.tags)"),
        )

    def other(self):
        return self.pick(
            *[
                "args.flag",
                "args.any",
                "args.flag == true",
                "args.note == null",
                "args.any != null",
            ],
            *(f"has(args.{name})" for name in ("flag", "note", "any", "any.a", "missing")),
            *["'flag' in args", "args['any'] == 1", "args.n + 1 > 2", "args.text < 'b'"],
            *["agent.name == 'team'", "tool.class == 'write'", "size(args.any) > 0", "true"],
            *["now.getHours() < 12", "now < timestamp('2031-01-01T00:00:00Z')"],
            "args.path.within(host.workspace)",
        )

    def condition(self, depth=2):
        if depth == 0 or self.random.random() < 0.35:
            return self.random.choice(self.kinds)()
        a, b, c = (self.condition(depth - 1) for _ in range(3))
        return self.pick(*[f"({a} && {b})", f"({a} || {b})", f"!({a})"] * 3, f"({a} ? {b} : {c})")

    def rule(self):
        if self.random.random() < 0.6:
            return "grants", self.pick("allow", "allow", "confirm", "approve"), self.condition()
        return "guardrails", self.pick("deny", "deny", "confirm", "approve"), self.condition()

    def pair(self):
        before = [("grants", "allow", self.pick(None, self.condition()))]
        before += [self.rule() for _ in range(self.pick(0, 1, 1, 2))]
        after, at = list(before), self.random.randrange(len(before))
        section, mode, when = after[at]
        new, when = self.condition(1), when or "true"
        changed = [new, f"{when} && {new}", f"{when} || {new}", f"!(!({when}) || {new})"]
        after[at] = section, mode, self.pick(*changed)
        return self.pick((before, after), (after, before))

    def arguments(self):
        pick, texts = self.random.choice, [*TEXTS, "a\0"]

        def some(make):
            return [make() for _ in range(self.pick(0, 1, 1, 2, 3))]

        optional = {
            "url": pick(URLS),
            "x": pick([*NUMBERS, 2**64]),
            "flag": pick([True, False]),
            "kind": pick(["a", "b", "ab"]),
            "tags": some(lambda: pick(TEXTS[:5])),
            "items": some(lambda: {"name": pick(TEXTS[:3])} | pick([{}, {"count": pick([1, 2])}])),
            "note": pick([None, *texts]),
            "any": pick(
                [None, True, False, 1, 2**53 + 1, "a", "", [], ["a"], ["a", 1], {"a": 1}, {}]
            ),
        }
        given = {name: value for name, value in optional.items() if self.random.random() < 0.8}
        whole = pick([n for n in NUMBERS if n == int(n)])
        return {"path": pick(PATHS), "text": pick(texts), "n": whole, **given}
