"""Warnings that take a proof: conditions that settle nothing, and grants that others cover."""

from collections.abc import Callable, Hashable, Iterator

from pinfold_compiler.compile import Compilation
from pinfold_compiler.conditions.subjects import Subject
from pinfold_compiler.findings import Finding, some
from pinfold_compiler.lint.coverage import Coverage
from pinfold_compiler.lint.rules import does_as_much
from pinfold_compiler.proofs.logic import Logic, Term, Truth
from pinfold_compiler.proofs.question import Question
from pinfold_compiler.proofs.sides import reading
from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.policy import Rule
from pinfold_runtime.report.reach import all_callers, reads_agent

# From the outcomes of some conditions, the calls that would refute a claim about them.
Refutation = Callable[[Logic, list[Truth]], Term]


def _ever_true(logic: Logic, truths: list[Truth]) -> Term:
    return truths[0].true


def _ever_not_true(logic: Logic, truths: list[Truth]) -> Term:
    return logic.negate(truths[0].true)


def _only_first_true(logic: Logic, truths: list[Truth]) -> Term:
    return logic.all(truths[0].true, *(logic.negate(truth.true) for truth in truths[1:]))


class ProvedWarnings:
    """`idle` holds the rules that are reported already, and so cover no other."""

    def __init__(
        self, compilation: Compilation, coverage: Coverage, idle: set[tuple[str, str]]
    ) -> None:
        self._compilation = compilation
        self._policy = compilation.draft
        self._coverage = coverage
        self._idle = set(idle)
        self._known: dict[Hashable, bool] = {}

    def find(self) -> Iterator[Finding]:
        source = self._compilation.source
        for section, name, _ in reversed(list(source.rules())):
            rule = getattr(self._policy, section)[name]
            subjects = list(self._compilation.subjects.of(rule))
            if not subjects or rule.resources or (section, name) in self._idle:
                continue
            place = source.place((section, name, "when"))
            if self._always(rule, subjects, _ever_true):
                message = "no call that fits the pinned schema makes this true"
                yield Finding(
                    "never-true", place, message, "mend the condition, or remove the rule"
                )
            elif self._always(rule, subjects, _ever_not_true):
                message = "every call that fits the pinned schema makes this true"
                yield Finding("always-true", place, message, "mend the condition, or remove it")
            elif section == "grants" and (by := self._covering(name, rule, subjects)):
                self._idle.add((section, name))
                message = f'every call that "{name}" grants is also granted by {some(by)}'
                place, also = source.place((section, name)), source.rule_place(section, min(by))
                yield Finding("covered-grant", place, message, "remove it", also)

    def _always(self, rule: Rule, subjects: list[Subject], refutation: Refutation) -> bool:
        return rule.when is not None and all(
            self._holds(refutation, (rule.when,), subject, rule.to) for subject in subjects
        )

    def _covering(self, name: str, grant: Rule, subjects: list[Subject]) -> set[str]:
        found: set[str] = set()
        for subject in subjects:
            for caller in grant.to or ():
                others = {
                    other: rule.when or "true"
                    for other, rule in self._coverage.on("grants", subject.target, caller)
                    if other != name
                    and ("grants", other) not in self._idle
                    and does_as_much("grants", rule, grant)
                }
                whens = (grant.when or "true", *others.values())
                if not others or not self._holds(_only_first_true, whens, subject, (caller,)):
                    return set()
                found.update(others)
        return found

    def _holds(
        self,
        refutation: Refutation,
        whens: tuple[str, ...],
        subject: Subject,
        to: tuple[str, ...] | None,
    ) -> bool:
        callers = [Caller("", ())]
        if any(map(reads_agent, whens)):
            if self._policy.issuers:  # a token can bring any name
                return False
            callers = [caller for caller in all_callers(self._policy) if caller.is_among(to)]
        return all(self._holds_for(refutation, whens, subject, caller) for caller in callers)

    def _holds_for(
        self, refutation: Refutation, whens: tuple[str, ...], subject: Subject, caller: Caller
    ) -> bool:
        agent = {"name": caller.name, "audiences": list(caller.audiences)}
        variables = {"agent": agent, "tool": subject.tool}
        is_local = self._policy.servers[subject.target.server].launch.is_local
        key = (refutation, whens, is_local, reading(subject, whens, [variables]))
        if key not in self._known:
            question = Question(subject.schema, is_local, None, trusts_folders=True)
            goal = refutation(question.logic, [question.condition(w, variables) for w in whens])
            answer = question.rules_out(question.logic.all(goal, question.all_readable()))
            self._known[key] = answer.is_none
        return self._known[key]
