from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.options import AsJson, Policies, example, new_command
from pinfold.output import print_json, say

if TYPE_CHECKING:
    from pinfold_compiler.compile import Compilation
    from pinfold_compiler.testing import Result

app = new_command()


@app.command(epilog=example("pinfold test --junit results.xml"))
def test(
    policies: Policies = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the policy's tests, and name the rules that none reaches. Starts no server."""
    from pinfold_compiler.compile import compile_folder
    from pinfold_compiler.folder import find_policy_folder
    from pinfold_compiler.testing import run_tests, unreached_rules

    compilation = compile_folder(find_policy_folder(policies))
    results = run_tests(compilation.valid_policy(), compilation.source.tests)
    unreached = [
        {"kind": section.removesuffix("s"), "rule": name}
        for section, name in unreached_rules(compilation.draft, results)
    ]
    if junit:
        from pinfold_compiler.junit import junit_xml
        from pinfold_runtime.host.atomic import write_atomically

        write_atomically(junit, junit_xml(compilation, results))
    failed = sum(not result.passed for result in results)
    if as_json:
        tests = [_as_json(compilation, result) for result in results]
        passed = len(results) - failed
        print_json({"passed": passed, "failed": failed, "tests": tests, "unreached": unreached})
    else:
        for result in results:
            _print_result(compilation, result)
        if unreached:
            say("No test reaches:", bold=True)
            say("".join(f"  {rule['kind']} {rule['rule']}\n" for rule in unreached))
        say(f"{len(results) - failed} passed, {failed} failed", "red" if failed else "green")
    if failed:
        raise typer.Exit(1)


def _as_json(compilation: "Compilation", result: "Result") -> dict[str, object]:
    from pinfold_compiler.explain import explain

    return {
        "name": result.name,
        "place": str(compilation.source.place(("tests", result.name))),
        "passed": result.passed,
        "expect": result.case.expect,
        "decision": result.trial.decision.mode,
        "trace": None if result.passed else explain(compilation, result.trial),
    }


def _print_result(compilation: "Compilation", result: "Result") -> None:
    from pinfold_compiler.explain import explain

    decision = result.trial.decision
    if result.passed and decision.cause != "arguments":
        return
    place = compilation.source.place(("tests", result.name))
    if result.passed:
        say(f'{place}: note: "{result.name}" tests no rule: its arguments are refused', "yellow")
        say(f"  {decision.detail}")
    else:
        say(f'{place}: failed: "{result.name}": {result.failure}', "red")
        for line in explain(compilation, result.trial).lines():
            say(f"  {line}")
    say()
