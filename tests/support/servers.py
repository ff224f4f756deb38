"""The commands of real third-party MCP servers."""

from tests.support.tools import node, node_modules, python_program


def _reference_server(name):
    package = f"@modelcontextprotocol/server-{name}"
    return [node(), str(node_modules(f"{package}@2026.8.31") / package / "dist" / "index.js")]


def filesystem(*folders):
    return [*_reference_server("filesystem"), *map(str, folders)]


def everything():
    return _reference_server("everything")


def git():
    return [python_program("mcp-server-git", "mcp-server-git==2026.10.19")]


def time():
    return [python_program("mcp-server-time", "mcp-server-time==2026.10.19")]
