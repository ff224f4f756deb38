"""Every finding of a compiled policy: its errors, and the warnings that are not silenced."""

from pinfold_compiler.compile import Compilation
from pinfold_compiler.findings import WARNINGS, Finding, in_order
from pinfold_compiler.ignores import without_ignored
from pinfold_compiler.lint.coverage import Coverage
from pinfold_compiler.lint.rules import rule_warnings
from pinfold_compiler.lint.servers import server_warnings
from pinfold_compiler.lint.tools import ToolWarnings

PROVED_IDS = ("never-true", "always-true", "covered-grant")


def lint(compilation: Compilation, now: float, prove: bool = False) -> list[Finding]:
    coverage = Coverage(compilation.draft)
    idle: set[tuple[str, str]] = set()
    findings = [
        *compilation.source.findings,
        *server_warnings(compilation),
        *rule_warnings(compilation, coverage, now, idle),
        *ToolWarnings(compilation, coverage).find(),
    ]
    if prove and not compilation.findings:
        from pinfold_compiler.lint.proved import ProvedWarnings

        findings += ProvedWarnings(compilation, coverage, idle).find()
    unchecked = () if prove else PROVED_IDS
    # An entry with an error is not looked at further, so its comments seem to silence nothing.
    kept = without_ignored(
        findings, compilation.ignores, WARNINGS if compilation.findings else unchecked
    )
    return in_order(kept)
