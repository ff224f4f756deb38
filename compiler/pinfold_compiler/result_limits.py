"""`results` settings under which nothing could be kept."""

from pinfold_compiler.source import Source
from pinfold_runtime.core.policy import Policy


def check_result_limits(source: Source, policy: Policy) -> None:
    for section, entries in (("audiences", policy.audiences), ("agents", policy.agents)):
        for name, entry in entries.items():
            if (results := entry.results) is None:
                continue
            route = (section, name, "results")
            if results.quota <= (results.shorten_above or 0):
                message = "the quota is too small to keep anything that is cut or saved"
                source.report("bad-value", route, message, "raise `quota` above `shorten_above`")
            if not results.keep:
                message = "results would expire before they can be read"
                source.report("bad-value", (*route, "keep"), message, "give a time, such as 1h")
