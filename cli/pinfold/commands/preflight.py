from typing import TYPE_CHECKING, Annotated

import typer

from pinfold.options import AsJson, example, new_command
from pinfold.output import print_json, print_table, say
from pinfold_runtime.core.errors import UsageError
from pinfold_runtime.core.units import parse_duration

if TYPE_CHECKING:
    from pinfold_runtime.gate.addons.preflight import Readiness

app = new_command()


@app.command(epilog=example("pinfold preflight nightly-report"))
def preflight(
    workflow: Annotated[str, typer.Argument(metavar="NAME", help="A workflow of the policy.")],
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for each server.")
    ] = "30s",
    as_json: AsJson = False,
) -> None:
    """Check that each server of a workflow is granted, reachable, signed in and true to its pin."""
    import logging

    from pinfold_runtime.wire.pipes import run_loop

    logging.getLogger("pinfold").addHandler(logging.NullHandler())  # the report says it all
    found = run_loop(_check(workflow, parse_duration(timeout)))
    failing = [one for one in found if one.state != "ready"]
    if as_json:
        print_json({"workflow": workflow, "ready": not failing, "servers": found})
    else:
        print_table(("SERVER", "STATE", "WHY"), [(r.server, r.state, r.why) for r in found])
        say(f"\n{workflow} is {'not ' * bool(failing)}ready.", "red" if failing else "green")
        for one in failing:
            if one.help:
                say(f"  {one.server}: {one.help}")
    if failing:
        raise typer.Exit(1)


async def _check(workflow: str, patience: float) -> list["Readiness"]:
    from pinfold_compiler.findings import suggest
    from pinfold_runtime.gate.addons.preflight import check_workflow, with_findings
    from pinfold_runtime.gate.enforcer import Enforcer
    from pinfold_runtime.gate.tenant import Tenant
    from pinfold_runtime.host.activation import load_active
    from pinfold_runtime.host.home import Host
    from pinfold_runtime.host.journal import Entry

    host = Host()
    workflows = load_active(host).policy.workflows
    if workflow not in workflows:
        help = suggest(workflow, workflows, "name it under `workflows`, and deploy the policy")
        raise UsageError(f'the active bundle has no workflow "{workflow}"', help)
    enforcer, agent = Enforcer(host), workflows[workflow].agent
    try:
        found = await check_workflow(Tenant(enforcer, agent), workflow, patience)
        entry = Entry(kind="preflight", caller=agent, workflow=workflow)
        await enforcer.recorder.record(with_findings(entry, found))
        return found
    finally:
        await enforcer.close()
