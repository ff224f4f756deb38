"""Every rule's condition, checked against every tool and prompt that the rule selects."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from pinfold_compiler.conditions.inference import Problem, Typing
from pinfold_compiler.conditions.pitfalls import (
    constant_problems,
    equalities,
    lenient_loops,
    slipping_defaults,
    typed_problems,
)
from pinfold_compiler.conditions.shapes import Shape
from pinfold_compiler.conditions.subjects import Subject, Subjects, subjects_in
from pinfold_compiler.conditions.tree import Expr, Tree, parse, text_conditions
from pinfold_compiler.document import Document, Route
from pinfold_compiler.findings import ERRORS, Finding, suggest
from pinfold_compiler.servers import Offer
from pinfold_compiler.shape import EMPTY_CONDITION_HELP
from pinfold_compiler.source import Source
from pinfold_runtime.core.conditions import ConditionError
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.report.words import counted

_SYNTAX_ERROR = re.compile(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*)")
_FOREIGN = {"and": "&&", "or": "||", "not": "!", "=": "==", "&": "&&", "|": "||"}


def check_conditions(source: Source, policy: Policy, subjects: Subjects) -> None:
    for section, name, entry in source.rules():
        route, rule = (section, name, "when"), getattr(policy, section)[name]
        if entry.when is None or (tree := _parsed(source, route, entry.when)) is None:
            continue
        problems = [*constant_problems(tree), *_unknown_names(tree, source, policy, subjects)]
        problems += _problems_on(tree, list(subjects.of(rule)), section)
        problems += lenient_loops(tree, section)
        document, written = source.locate(route)
        source.findings += _folded_comments(document, written, tree)
        for problem in problems:
            if problem.id in ERRORS:
                source.misread_conditions.add((section, name))
            place = document.place_within(written, *tree.span(problem.expr))
            source.findings.append(Finding(problem.id, place, problem.message, problem.help))


def check_question(when: str, target: Target, offers: Mapping[str, Offer]) -> None:
    """For a condition on the command line. Raises UsageError."""
    try:
        tree = parse(when)
    except ConditionError as error:
        raise UsageError(f"the condition is not valid CEL: {error}") from None
    offer = offers.get(target.server)
    subjects = subjects_in(offer.pin, target, offer.classes.get(target.name, "")) if offer else []
    for problem in (*constant_problems(tree), *_problems_on(tree, subjects, "grants")):
        if problem.id in ERRORS:
            raise UsageError(problem.message, problem.help)


def _parsed(source: Source, route: Route, when: str) -> Tree | None:
    if not when.strip():
        source.report("empty-condition", route, "the condition is empty", EMPTY_CONDITION_HELP)
        return None
    try:
        return parse(when)
    except ConditionError as error:
        source.findings.append(_syntax_finding(source, route, when, str(error)))
        return None


def _syntax_finding(source: Source, route: Route, when: str, error: str) -> Finding:
    document, written = source.locate(route)
    node = document.nodes[written]
    end = node.last.end_mark.index
    comment = re.compile(r"[ \t]+#").match(document.text, end)
    if comment and not node.first.style and "unterminated string" in error:
        place = document.span(comment.end() - 1, len(document.text))
        message = "YAML takes the rest of this line for a comment"
        return Finding("yaml-comment", place, message, "put the whole value in single quotes")
    if (found := _SYNTAX_ERROR.search(error)) is None:
        message = f"the condition is too long or too deep: {error}"
        return Finding("condition-syntax", source.place(route), message, "split it into two rules")
    lines = when.split("\n")[: int(found[1]) - 1]
    start = min(sum(map(len, lines)) + len(lines) + int(found[2]) - 1, len(when.rstrip()) - 1)
    token = re.compile(r"\w+|.", re.S).match(when, start)
    word = token[0] if token else ""
    help = "check its quotes and brackets; text goes in straight double quotes"
    if word in _FOREIGN:
        help = f'CEL writes "{_FOREIGN[word]}" for "{word}"'
    elif "\\" in when:
        help += ', and r"…" keeps backslashes'
    place = document.place_within(written, start, start + len(word))
    return Finding("condition-syntax", place, found[3].removesuffix(" [INVALID_ARGUMENT]"), help)


def _folded_comments(document: Document, written: Route, tree: Tree) -> Iterator[Finding]:
    """Outside a `|` block YAML joins lines, so that a CEL comment swallows those after it."""
    for start, end in tree.comments():
        place = document.place_within(written, start, end)
        if document.place_within(written, end - 1, end).line != place.line:
            message = "YAML joins the next line to this comment, which cuts the condition short"
            yield Finding("yaml-comment", place, message, "write the condition under `when: |`")


def _problems_on(tree: Tree, subjects: list[Subject], role: str) -> Iterator[Problem]:
    """Each problem once, naming the first tool that has it."""
    found: defaultdict[tuple[str, Expr], list[tuple[Problem, list[Subject]]]] = defaultdict(list)
    sound: set[Expr] = set()
    for group in _alike(tree, subjects) or [[]]:
        arguments, tool = (group[0].arguments, group[0].tool) if group else (Shape.of({}), {})
        typing = Typing(tree.root, arguments, tool, role)
        problems = [*typing.problems, *typed_problems(tree, typing)]
        problems += slipping_defaults(tree, arguments, tool, role)
        for problem in problems:
            found[problem.id, problem.expr].append((problem, group))
        sound |= typing.types.keys() - {problem.expr for problem in problems}
    for (_, expr), cases in found.items():
        problem = cases[0][0]
        if not (problem.everywhere and expr in sound):
            labels = list({s.label: None for _, group in cases for s in group}) or ["this rule"]
            others = f" (and {counted(len(labels) - 1, 'other')})" if labels[1:] else ""
            message = problem.message.replace("{tool}", labels[0] + others)
            yield Problem(problem.id, expr, message, problem.help)


def _alike(tree: Tree, subjects: list[Subject]) -> list[list[Subject]]:
    names = text_conditions().compile(tree.source).argument_names
    if names is None or "tool" in tree.names:
        return [[subject] for subject in subjects]
    groups: defaultdict[Hashable, list[Subject]] = defaultdict(list)
    read = frozenset(names)
    for subject in subjects:
        groups[subject.look(read)].append(subject)
    return list(groups.values())


def _unknown_names(
    tree: Tree, source: Source, policy: Policy, subjects: Subjects
) -> Iterator[Problem]:
    """Names of the policy's own that a condition spells out."""
    if not (source.is_whole and tree.names & {"agent", "tool"}):
        return
    for expr in tree.nodes:
        for subject, constant in equalities(expr):
            if subject.path == ("agent", "audiences"):
                id, words, known = "unknown-audience", "audience", source.names("audiences")
            elif subject.path == ("agent", "name") and not source.issuers:
                id, words, known = "unknown-agent", "agent", source.names("agents", "audiences")
            elif subject.path == ("tool", "server"):
                id, words, known = "unknown-server", "server", list(policy.servers)
            elif subject.path == ("tool", "name") and ":" not in (constant.text or ""):
                id, words, known = "unknown-tool", "tool", subjects.names
            else:
                continue
            if constant.text is not None and constant.text not in known:
                message = f'there is no {words} "{constant.text}"'
                yield Problem(id, constant, message, suggest(constant.text, known))
