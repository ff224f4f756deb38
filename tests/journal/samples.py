import json

from pinfold_runtime.host.journal import Entry


def decision(number=0, **fields):
    usual = {"caller": "bot", "server": "fs", "name": "read", "decision": "allow", "rule": "reads"}
    usual |= {"call": f"call-{number}", "connection": "conn", "arguments": {"n": number}}
    return Entry(kind="decision", **(usual | fields))


def outcome(number=0, result=None, **fields):
    usual = {"caller": "bot", "server": "fs", "name": "read", "decision": "ok", "duration_ms": 1.5}
    usual |= {"call": f"call-{number}", "connection": "conn"}
    encoded = result if isinstance(result, bytes) else json.dumps(result or {}).encode()
    return Entry(kind="outcome", result=encoded, **(usual | fields))


def fill(journal, count, make=decision):
    for first in range(0, count, 50):
        journal.append([make(number) for number in range(first, min(first + 50, count))])
