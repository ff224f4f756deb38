"""A change must not take away a server that a workflow needs."""

from pinfold_compiler.findings import errors_among
from pinfold_compiler.source import Source
from pinfold_runtime.core.callers import caller_named
from pinfold_runtime.core.decision import Evaluator
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.workflows import lack_of_access


def check_workflows(source: Source, policy: Policy) -> None:
    # Another error may have cost the agent its grant, and one mistake is reported once.
    if not source.workflows or errors_among(source.findings):
        return
    evaluator = Evaluator(policy)
    for name, workflow in source.workflows.items():
        caller = caller_named(policy, workflow.agent)
        for index, server in enumerate(workflow.servers):
            if lack := lack_of_access(evaluator, caller, server.lower(), None):
                source.report(
                    "workflow-needs-server",
                    ("workflows", name, "servers", index),
                    f'workflow "{name}" needs "{server}", but {lack}',
                    "give the access back, or take the server out of the workflow",
                )
