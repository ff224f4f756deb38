"""The links through which a policy names its paths. Without one, a rule would miss its folder."""

import os
import re
from collections.abc import Iterator, Mapping

from pinfold_runtime.core.callers import Caller
from pinfold_runtime.core.folders import FILES, HOME, upwards
from pinfold_runtime.core.policy import Policy

_PATH_LITERAL = re.compile(r"""(["'])(/.*?)\1""")


def named_links(policy: Policy, caller: Caller, host: Mapping[str, str]) -> set[str]:
    """Each by the real path at which it stands."""
    links: set[str] = set()
    waiting = list(_named_paths(policy, caller, host))
    while waiting:
        for step in filter(os.path.islink, upwards(waiting.pop())):
            folder = os.path.realpath(os.path.dirname(step))
            if (link := os.path.join(folder, os.path.basename(step))) not in links:
                links.add(link)
                waiting.append(os.path.join(folder, os.readlink(link)))
    return links


def _named_paths(policy: Policy, caller: Caller, host: Mapping[str, str]) -> Iterator[str]:
    for folder in policy.folders.values():
        if caller.is_among(folder.to):
            yield from (path.replace(HOME, host["home"]) for path in folder.paths)
    for rule in policy.guardrails.values():
        if rule.when and FILES in rule.tools and caller.is_among(rule.to):
            starts = ["", *(value for key, value in host.items() if f"host.{key}" in rule.when)]
            for _, literal in _PATH_LITERAL.findall(rule.when):
                yield from (start + literal for start in starts)
