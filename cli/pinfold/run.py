"""`pinfold run`, on argparse: clients wait for it at every start, and typer is slow to load."""

import argparse
import gc
import logging
from collections.abc import Sequence
from pathlib import Path

from pinfold.logs import log_to_stderr
from pinfold_runtime.core.errors import PinfoldError, UsageError
from pinfold_runtime.core.units import parse_size
from pinfold_runtime.front.stdio import StdioFront
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.host.home import Host
from pinfold_runtime.wire.pipes import run_loop
from pinfold_runtime.wire.protocol import MAX_MESSAGE_BYTES

log = logging.getLogger("pinfold")


def run_from(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="pinfold run", add_help=False, allow_abbrev=False)
    parser.add_argument("--as", dest="caller")
    parser.add_argument("--server")
    parser.add_argument("--workflow")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--max-message", type=parse_size, default=MAX_MESSAGE_BYTES)
    parser.add_argument("--bundle")
    parser.add_argument("--trust", type=Path)
    parser.add_argument("--min-serial", type=int, default=0)
    options = parser.parse_args(arguments)
    deploy_first(options.bundle, options.trust, options.min_serial)
    run(
        options.caller,
        Scope(options.server, options.workflow, options.dry_run),
        options.max_message,
    )


def deploy_first(bundle: str | None, trust: Path | None, min_serial: int) -> None:
    if bundle:
        from pinfold_runtime.host.sync import deploy_from

        deploy_from(Host(), bundle, trust, min_serial)
    elif trust or min_serial:
        raise UsageError("--trust and --min-serial go with --bundle", "add --bundle ADDRESS")


def run(caller: str | None, scope: Scope, max_message_bytes: int = MAX_MESSAGE_BYTES) -> None:
    """Enforce on this process's standard streams until the client leaves."""
    if caller is None and scope.workflow is None:
        raise UsageError("who is calling?", "add --as NAME, an agent or audience of the policy")
    run_loop(_enforce(caller, scope, max_message_bytes))


async def _enforce(caller: str | None, scope: Scope, max_message_bytes: int) -> None:
    log_to_stderr()
    enforcer = Enforcer(Host(), max_message_bytes=max_message_bytes)
    try:
        tenant = Tenant(enforcer, caller or _agent_of(enforcer, scope.workflow or ""))
        if enforcer.active:
            _check_scope(tenant, scope)
        gc.freeze()  # what has loaded stays, so the collector need not walk it during calls
        gc.enable()
        await StdioFront(enforcer, tenant, scope).serve()
    finally:
        await enforcer.close()


def _agent_of(enforcer: Enforcer, name: str) -> str:
    if enforcer.problem:
        raise enforcer.problem
    workflows = enforcer.active.policy.workflows if enforcer.active else {}
    if name not in workflows:
        raise PinfoldError(
            f'there is no workflow "{name}"', f"there are: {', '.join(workflows) or 'none'}"
        )
    return workflows[name].agent


def _check_scope(tenant: Tenant, scope: Scope) -> None:
    catalog = tenant.catalog(scope)
    if scope.server and scope.server.lower() not in catalog.policy.servers:
        servers = ", ".join(sorted(catalog.policy.servers)) or "none"
        raise PinfoldError(
            f'the active bundle has no server "{scope.server}"', f"it has: {servers}"
        )
    if not catalog.servers:
        log.warning('nothing here is granted to "%s": see `pinfold access`', tenant.name)
