"""Rules that open more of a tool than they seem to."""

from collections.abc import Iterator
from functools import cache

from pinfold_compiler import argument_roles
from pinfold_compiler.compile import Compilation
from pinfold_compiler.conditions.subjects import Subject
from pinfold_compiler.conditions.tree import parse
from pinfold_compiler.document import Route
from pinfold_compiler.findings import Finding, some
from pinfold_compiler.globs import is_glob
from pinfold_compiler.lint.coverage import Coverage
from pinfold_compiler.model import RuleEntry
from pinfold_runtime.core.arguments import ArgumentCheck
from pinfold_runtime.core.conditions import ConditionError
from pinfold_runtime.core.decision import Target
from pinfold_runtime.core.policy import Rule


class ToolWarnings:
    def __init__(self, compilation: Compilation, coverage: Coverage) -> None:
        self._compilation = compilation
        self._coverage = coverage
        self._paths = cache(lambda subject: argument_roles.path_arguments(subject.arguments))
        self._outputs = cache(lambda subject: argument_roles.output_arguments(subject.arguments))
        self._dispatch = cache(_dispatch_argument)
        self._fault = cache(lambda subject: ArgumentCheck(subject.schema).fault)

    def find(self) -> Iterator[Finding]:
        for section, name, entry in self._compilation.source.rules():
            route, rule = (section, name), getattr(self._compilation.draft, section)[name]
            tools = list(self._compilation.subjects.tools_of(rule))
            if route in self._compilation.source.misread_conditions:
                continue
            yield from self._unchecked_paths(route, rule, tools)
            if section == "grants":
                yield from self._destructive_globs(route, entry, rule, tools)
                yield from self._writing_reads(route, entry, rule, tools)
                yield from self._dispatchers(route, rule, tools)
                yield from self._unusable(route, tools)

    def _unchecked_paths(self, route: Route, rule: Rule, tools: list[Subject]) -> Iterator[Finding]:
        if "within" not in (rule.when or "") or not _arguments_read(rule.when):
            return
        missed = {
            f'"{name}" of {subject.label}'
            for subject in tools
            if not self._compilation.draft.servers[subject.target.server].launch.builtin
            for name in self._paths(subject)
            if not self._is_checked(rule, subject.target, name)
        }
        if missed:
            message = f"the path check does not look at {some(missed, 3)}"
            help = "check each path argument, or give those tools a rule of their own"
            yield self._finding("unchecked-path", (*route, "when"), message, help)

    def _destructive_globs(
        self, route: Route, entry: RuleEntry, rule: Rule, tools: list[Subject]
    ) -> Iterator[Finding]:
        if rule.mode != "allow" or entry.classes or not any(map(is_glob, entry.tools or ())):
            return
        exposed = {
            subject.label
            for subject in tools
            if subject.tool["class"] == "destructive"
            and subject.target.name not in (entry.tools or ())
            and not self._coverage.is_guarded(rule, subject.target, lambda it: it.when is None)
        }
        if exposed:
            message = f"a glob allows tools that may destroy: {some(exposed, 4)}"
            help = (
                "name them, add `class: [read, write]`, or put a guardrail on the class;"
                " if they cannot destroy, say so in the server's `classes`"
            )
            yield self._finding("destructive-glob", (*route, "tools"), message, help)

    def _writing_reads(
        self, route: Route, entry: RuleEntry, rule: Rule, tools: list[Subject]
    ) -> Iterator[Finding]:
        if set(entry.classes or ()) != {"read"}:
            return
        writers = {
            f'{subject.label} ("{name}")'
            for subject in tools
            for name in self._outputs(subject)
            if not self._is_checked(rule, subject.target, name)
        }
        if writers:
            message = f"this also grants tools that take a file to write to: {some(writers, 4)}"
            help = "add `when: '!has(args.NAME)'`, or correct the server's `classes`"
            yield self._finding("read-tool-writes", (*route, "class"), message, help)

    def _dispatchers(self, route: Route, rule: Rule, tools: list[Subject]) -> Iterator[Finding]:
        for subject in tools:
            if (name := self._dispatch(subject)) and not self._is_checked(
                rule, subject.target, name
            ):
                message = f'{subject.label} runs whichever tool "{name}" names'
                help = f"limit it with `when: args.{name} in […]`, or leave it out with `except`"
                yield self._finding("tool-runs-tools", route, message, help)

    def _unusable(self, route: Route, tools: list[Subject]) -> Iterator[Finding]:
        for subject in tools:
            if fault := self._fault(subject):
                message = f"every call to {subject.label} is refused: {fault}"
                help = "pin a version of the server whose schema is valid and complete"
                yield self._finding("unusable-schema", route, message, help)

    def _is_checked(self, rule: Rule, target: Target, argument: str) -> bool:
        """Whether the rule reads the argument, or a guardrail does or refuses the whole tool."""

        def checks(guardrail: Rule) -> bool:
            refuses = guardrail.when is None and guardrail.mode == "deny"
            return refuses or argument in _arguments_read(guardrail.when)

        return checks(rule) or self._coverage.is_guarded(rule, target, checks)

    def _finding(self, id: str, route: Route, message: str, help: str) -> Finding:
        return Finding(id, self._compilation.source.place(route), message, help)


def _dispatch_argument(subject: Subject) -> str | None:
    name = subject.tool["name"]
    return argument_roles.dispatch_argument(name, subject.description, subject.arguments)


def _arguments_read(when: str | None) -> frozenset[str]:
    try:
        return parse(when).arguments if when else frozenset()
    except ConditionError:
        return frozenset()
