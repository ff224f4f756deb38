"""One question about all calls to a tool: is there one for which a formula holds?"""

import gc
from collections.abc import Callable, Iterator
from typing import Any

import z3

from pinfold_compiler.conditions.shapes import Shape
from pinfold_compiler.conditions.tree import parse, text_conditions
from pinfold_compiler.proofs import examples
from pinfold_compiler.proofs.calls import Answer, Call
from pinfold_compiler.proofs.candidates import Candidates
from pinfold_compiler.proofs.logic import Logic, Term, Truth, best_model, holds_in, number_of
from pinfold_compiler.proofs.places import EXAMPLE_HOST, Places
from pinfold_compiler.proofs.samples import may_be_unreadable
from pinfold_compiler.proofs.texts import settle_texts
from pinfold_compiler.proofs.translate import Translator
from pinfold_compiler.proofs.values import Slot, Value
from pinfold_runtime.core.arguments import ArgumentCheck
from pinfold_runtime.core.conditions import ConditionError
from pinfold_runtime.core.decision import Permit, has_expired
from pinfold_runtime.core.policy import STRICTNESS, Rule
from pinfold_runtime.core.values import Json, encode_sorted

# Z3's own count of steps ends a search, so that the answer does not depend on the machine.
_MAX_STEPS = 2_000_000
_MAX_MODELS = 6
_HOURS_IN_WEEK = 168
_DAY = 86_400
_EXAMPLE_TIME = 1_893_369_600  # the eve of 2030, for when the day does not matter
_DIALECTS = ("draft-07", "2019-09", "2020-12")
_HOST = {"type": "object", "properties": {name: {"type": "string"} for name in EXAMPLE_HOST}}


class Question:
    """`since` is the first moment that counts; None ignores `expires`."""

    def __init__(
        self, schema: Json, is_local: bool, since: float | None, trusts_folders: bool = False
    ) -> None:
        gc.collect(1)  # the last question is in a cycle, and its context holds megabytes
        self.logic = logic = Logic()
        self._schema = schema
        self._since = since
        self._now = logic.integer()
        self._args = Slot(logic, _trusted_shape(schema), logic.yes, is_root=True)
        self._host = Slot(logic, Shape.of(_HOST), logic.yes, is_root=True)
        for name in EXAMPLE_HOST:
            self._host.field(name).term("string")
        self._places = Places(logic, is_local, trusts_folders)
        self._translator = Translator(logic, self._places, self._now)
        self._unreadable: dict[str | None, Term] = {}  # None stands for any argument at all
        self._solver: Any = None
        if since is not None:
            logic.facts.append(self._now >= int(since))

    def condition(self, when: str, variables: Json) -> Truth:
        logic = self.logic
        try:
            tree, names = parse(when), text_conditions().compile(when).argument_names
        except ConditionError:
            return Truth(logic.no, logic.no)
        scope = {name: Value.of(logic, value) for name, value in variables.items()}
        truth = self._translator.truth(
            tree.root, scope | {"args": self._args.value, "host": self._host.value}
        )
        # The evaluator fails the whole condition if it names an argument that it would misread.
        spoilt = logic.any(*map(self._is_unreadable, [None] if names is None else sorted(names)))
        return Truth(*(logic.all(logic.negate(spoilt), outcome) for outcome in truth))

    def matches(self, rule: Rule, permit: Permit, is_grant: bool) -> Term:
        logic = self.logic
        if has_expired(rule, self._since):
            return logic.no
        truth = Truth(logic.yes, logic.no)
        if rule.when is not None:
            truth = self.condition(rule.when, permit.variables)
        if not is_grant:
            return logic.negate(truth.false)
        is_timeless = rule.expires is None or self._since is None
        return truth.true if is_timeless else logic.all(truth.true, self._now < rule.expires)

    def at_most(self, permit: Permit) -> list[Term]:
        """When the decision is at most as strict as allow, as confirm, and as approve."""
        logic = self.logic
        grants, guardrails = (
            [(STRICTNESS[rule.mode], self.matches(rule, permit, is_grant)) for _, rule in rules]
            for rules, is_grant in ((permit.grants, True), (permit.guardrails, False))
        )
        return [
            logic.all(
                logic.any(*(holds for mode, holds in grants if mode <= level)),
                *(logic.negate(holds) for mode, holds in guardrails if mode > level),
            )
            for level in range(STRICTNESS["deny"])
        ]

    def all_readable(self) -> Term:
        return self.logic.negate(self.logic.any(*self._unreadable.values()))

    def rules_out(self, goal: Term) -> Answer:
        """Whether no call meets the goal. Build every formula before the first search."""
        if goal is self.logic.no:
            return Answer(is_none=True)
        solver = self._settled_solver()
        named, no_links = self.logic.flag(), self._places.no_links
        solver.add(z3.Implies(named, goal))
        if solver.check(no_links, named) != z3.unsat:
            return Answer(is_none=False, why=self._obstacle())
        assumes = no_links in solver.unsat_core() and solver.check(named) != z3.unsat
        return Answer(is_none=True, needs_no_links=assumes)

    def find(self, goal: Term, confirms: Callable[[Call], bool]) -> Answer:
        """A call that meets the goal and that the real evaluator confirms, or proof of none."""
        if (answer := self.rules_out(goal)).is_none:
            return answer
        for host in self._places.example_hosts():
            if call := next(filter(confirms, self._attempts(goal, host)), None):
                return Answer(is_none=False, call=examples.simplified(call, confirms))
        return answer

    def _attempts(self, goal: Term, host: dict[str, str]) -> Iterator[Call]:
        """Calls that meet the goal as far as the formulas know, the plainest first."""
        candidates = Candidates(self.logic, self._places, host)
        for slot in self._args.walk():
            if "string" in slot.terms:
                candidates.offer(slot)
        for name, path in host.items():
            candidates.offer(self._host.field(name), [path])
        solver = self._new_solver()
        solver.add(goal, self._places.no_links, *candidates.wishes, *examples.needs(self._args))
        wanted = [
            self.all_readable(),
            *(slot.exists for slot in self._host.fields.values()),
            *examples.preferences(self._args),
            self._now == (int(self._since or _EXAMPLE_TIME) // _DAY + 1) * _DAY,
        ]
        choices = [flag for each in candidates.choices.values() for flag in each.values()]
        wanted += [*choices, *candidates.unstretched()]
        for _ in range(_MAX_MODELS):
            if (model := best_model(solver, wanted)) is None:
                return
            given = {n: p for n, p in host.items() if holds_in(model, self._host.field(n).exists)}
            now = int(number_of(model, self._now))
            for stretch_at in examples.STRETCH_POINTS:
                example = examples.Example(model, candidates.choices, stretch_at)
                args = example.arguments(self._args, self._unreadable)
                # The formulas leave open how the hour and the weekday follow from the time.
                for hours in range(_HOURS_IN_WEEK if self._translator.calendar else 1):
                    yield Call(args, now + 3600 * hours, given)
            taken = [*choices, *(slot.exists for slot in self._args.walk())]
            solver.add(self.logic.any(*(self.logic.is_(t, not holds_in(model, t)) for t in taken)))

    def _is_unreadable(self, name: str | None) -> Term:
        if name not in self._unreadable:
            self._unreadable[name] = self.logic.flag()
        return self._unreadable[name]

    def _settled_solver(self) -> Any:
        if self._solver is None:
            self._translator.loops.settle()
            self._places.settle()
            self._settle_arguments()
            slots = [*self._args.walk(), *self._host.walk()]
            for slot in slots:
                slot.settle()
            texts = [slot.text for slot in slots if "string" in slot.terms]
            settle_texts(self.logic, [*texts, *(name for _, name in self._places.hosts.values())])
            self._solver = self._new_solver()
        return self._solver

    def _settle_arguments(self) -> None:
        logic, check = self.logic, ArgumentCheck(self._schema)
        for name, is_unreadable in self._unreadable.items():
            if name is not None:
                slot = self._args.field(name)
                can_be = slot.exists if may_be_unreadable(slot.shape) else logic.no
                logic.facts.append(logic.implies(is_unreadable, can_be))
                if None in self._unreadable:
                    logic.facts.append(logic.implies(is_unreadable, self._unreadable[None]))
        for name in sorted(self._args.shape.names):
            if self._args.shape.requires(name) and self._args.shape.field(name).note("pattern"):
                self._args.field(name).term("string")  # so that an example gets a text that fits
        for name, slot in self._args.fields.items():
            is_declared = name in check.declared or self._args.shape.invites_more
            if check.fault or not (is_declared or check.undeclared(name) is None):
                logic.facts.append(logic.negate(slot.exists))

    def _new_solver(self) -> Any:
        solver = z3.SimpleSolver(ctx=self.logic.context)
        solver.set(rlimit=_MAX_STEPS)
        solver.add(self.logic.facts)
        return solver

    def _obstacle(self) -> str:
        if self._translator.untranslated:
            return f"proofs do not cover this use of {', '.join(self._translator.untranslated)}"
        if self._places.reads_links:
            return "the outcome may depend on the host, its links, or how a path is spelt"
        return "the search found neither a proof nor an example"


def _trusted_shape(schema: Json) -> Shape:
    """Nothing is taken from a schema whose keywords or references might mean something else."""
    dialect, encoded = str(schema.get("$schema", _DIALECTS[-1])), encode_sorted(schema)
    is_known = any(name in dialect for name in _DIALECTS) and encoded.count(b'"$schema"') < 2
    return Shape.of(
        schema if is_known and not (b'"$id"' in encoded and b'"$ref"' in encoded) else {}
    )
