"""Policies for tests, compiled in memory with pins that fit their servers."""

import json
import textwrap

from benchmarks.workload import write_files as write_files
from pinfold_compiler.compile import compile_files
from pinfold_compiler.pin_file import pin_name, render_pin
from pinfold_compiler.servers import server_setup
from pinfold_compiler.source import Source
from pinfold_runtime.core.pin import PIN_VERSION, Listing, Pin


def tool(name, required=None, optional=None, kind="read", **fields):
    """A tool's definition. Arguments map names to a JSON type or a schema."""
    arguments = {**(required or {}), **(optional or {})}
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in arguments.items()}
    schema = {"type": "object", "properties": properties, "required": list(required or ())}
    hints = {"readOnlyHint": kind == "read", "destructiveHint": kind == "destructive"}
    return {"name": name, "inputSchema": schema, "annotations": hints, **fields}


def listing(tools=(), prompts=(), instructions=None):
    return Listing(
        tools={t["name"]: t for t in tools},
        prompts={p["name"]: p for p in prompts},
        instructions=instructions,
    )


def policy_files(documents, listings):
    """`documents` is YAML or data by file name; `listings` a Listing or tools by server."""
    files = {
        name: (textwrap.dedent(text) if isinstance(text, str) else json.dumps(text)).encode()
        for name, text in documents.items()
    }
    servers = Source(files, "policies", only="servers").servers
    for name, offered in listings.items():
        pin = Pin(
            version=PIN_VERSION,
            launch=server_setup(servers[name]).launch.digest() if name in servers else "",
            protocol="2025-11-25",
            capabilities={"tools": {}},
            listing=offered if isinstance(offered, Listing) else listing(offered),
        )
        files[pin_name(name)] = render_pin(pin)
    return files


def compiled(document, listings):
    return compile_files(policy_files({"pinfold.yaml": document}, listings), "policies")
