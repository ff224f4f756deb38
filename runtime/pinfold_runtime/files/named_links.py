"""Where a link decides what a path in the policy means. Taking one away there makes a rule miss
its folder, and putting one there leads the rule, with its rights, to another."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from pinfold_runtime.core.folders import FILES, HOME, upwards
from pinfold_runtime.core.paths import loosely
from pinfold_runtime.core.policy import Policy

_PATH_LITERAL = re.compile(r"""(["'])(/.*?)\1""")


def named_paths(policy: Policy, host: Mapping[str, str]) -> Iterator[str]:
    """Those of every caller, since one agent's link would also serve another."""
    for folder in policy.folders.values():
        yield from (path.replace(HOME, host["home"]) for path in folder.paths)
    for rule in policy.guardrails.values():
        if rule.when and FILES in rule.tools:
            starts = ["", *(value for key, value in host.items() if f"host.{key}" in rule.when)]
            for _, literal in _PATH_LITERAL.findall(rule.when):
                yield from (start + literal for start in starts)


def steps_along(paths: Iterable[str]) -> set[str]:
    """Each place that is passed on the way to the paths, by its real path. It may be empty."""
    steps: set[str] = set()
    seen: set[str] = set()
    waiting = list(paths)
    while waiting:
        for written in upwards(waiting.pop()):
            if written in seen:
                break
            seen.add(written)
            folder = os.path.realpath(os.path.dirname(written))
            step = os.path.join(folder, os.path.basename(written))
            if step not in steps and os.path.islink(step):
                waiting.append(os.path.join(folder, os.readlink(step)))
            steps.add(step)
    return steps


def has_link_on(steps: Iterable[str], tree: str, placed_at: str) -> bool:
    """Whether a link in the tree would be on one of the steps, were the tree at `placed_at`."""
    top, depth = loosely(placed_at), placed_at.count("/")
    return any(
        os.path.islink(os.path.join(tree, *step.split("/")[depth + 1 :]))
        for step in steps
        if top in upwards(loosely(step))
    )
