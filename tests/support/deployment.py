"""Pinning live servers and activating a policy in-process, for tests of what comes after."""

import asyncio
import json

from pinfold_compiler.compile import compile_files, servers_in
from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_compiler.release import apply_policy
from pinfold_runtime.core.pin import PIN_VERSION, Pin
from pinfold_runtime.host.home import Host
from pinfold_runtime.upstream.listing import snapshot
from pinfold_runtime.upstream.transport import Endpoint


def entry(command, **settings):
    return {"command": command[0], "args": command[1:], **settings}


def grant(server, mode="allow", to="team", **selectors):
    """All the server's tools, unless a selector says otherwise."""
    chosen = selectors.keys() & {"tools", "class", "prompts", "resources"}
    return {
        "to": to,
        "server": server,
        "mode": mode,
        **({} if chosen else {"tools": "*"}),
        **selectors,
    }


def deploy(pinfold, servers, repin=(), **sections):
    """Write the policy, pin the servers that have no pin yet, and activate it.

    Without `grants`, the audience "team" may call every tool.
    """
    host = Host(pinfold.state)
    policy = {"version": 1, "name": "test", "audiences": {"team": {}}, "servers": servers}
    policy |= {"grants": {f"all-of-{name}": grant(name) for name in servers}, **sections}
    files = {"pinfold.yaml": json.dumps(policy, indent=1, ensure_ascii=False).encode()}
    pinfold.write("policies/pinfold.yaml", files["pinfold.yaml"].decode())
    for name, setup in servers_in(files, "policies").items():
        path = pinfold.cwd / "policies" / pin_name(name)
        if name in repin or not path.exists():
            live = asyncio.run(snapshot(Endpoint(name, setup.launch, host)))
            pin = Pin(
                version=PIN_VERSION,
                launch=setup.launch.digest(),
                protocol=live.protocol,
                capabilities=live.capabilities,
                listing=live.listing,
            )
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(render_pin(pin))
        files[pin_name(name)] = path.read_bytes()
    compiled = compile_files(files, "policies").valid_policy()
    apply_policy(host, compiled)
    return compiled
