"""No proof may disagree with the real evaluator. PINFOLD_PROOF_PAIRS sets how many are tried."""

import os
from collections import Counter

import pytest

from pinfold_compiler.proofs import Prover
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator, Situation, Target
from pinfold_runtime.core.policy import STRICTNESS
from tests.compiler.edits import Generator, policy_with

PAIRS = int(os.environ.get("PINFOLD_PROOF_PAIRS", 240))
BATCHES = 4
TARGET = Target("s", "t")
SITUATIONS = [
    Situation(1_900_000_000, {"home": "/home/user", "workspace": "/a"}),
    Situation(2_000_040_000, {"home": "/a"}),
]


class LinkedVolume:
    """/a/link leads to /b, and /b/link to /a/b. No folder that a condition names is a link."""

    def real(self, path):
        resolved = ""
        for part in path.split("/"):
            if part == "..":
                resolved = resolved.rpartition("/")[0]
            elif part not in ("", "."):
                resolved = f"{resolved}/{part}"
                resolved = {"/a/link": "/b", "/b/link": "/a/b"}.get(resolved, resolved)
        return resolved or "/"

    def ignores_case(self, path):
        return False


def strictness(policy, calls):
    evaluator = Evaluator(policy, LinkedVolume())
    permit = evaluator.permit(caller_named(policy, "team"), TARGET)
    return [STRICTNESS[evaluator.decide(permit, *call).mode] for call in calls]


def checked_verdict(seed):
    generator = Generator(seed)
    rules = generator.pair()
    before, after = (policy_with(side, is_local=seed % 2) for side in rules)
    found = Prover(before, after).compare("team", TARGET)
    if found.verdict in ("narrower", "equivalent"):
        calls = [(generator.arguments(), SITUATIONS[n % 2]) for n in range(120)]
        for call, was, now in zip(
            calls, strictness(before, calls), strictness(after, calls), strict=True
        ):
            is_right = now == was or (found.verdict == "narrower" and now > was)
            assert is_right, (seed, found, rules, call)
    if found.verdict == "wider" and not found.reason:
        call = [(found.example, SITUATIONS[0])]
        modes = strictness(before, call) + strictness(after, call)
        assert modes == [STRICTNESS[found.before], STRICTNESS[found.after]], (seed, found, rules)
        assert modes[0] > modes[1]
    return found.verdict


@pytest.mark.parametrize("batch", range(BATCHES))
def test_generated_pairs_agree_with_the_evaluator(batch):
    verdicts = Counter(map(checked_verdict, range(batch, PAIRS, BATCHES)))
    share = {verdict: number / verdicts.total() for verdict, number in verdicts.items()}
    assert min(share["wider"], share["narrower"], share["equivalent"]) > 0.1
    assert share.get("unproved", 0) < 0.15
