# Each package is fixed by version and by date, so that its dependencies stay put too.
servers:
  time:
    command: uvx
    args: [--exclude-newer, "2026-11-01", mcp-server-time@2026.10.19, --local-timezone, UTC]
  git:
    command: uvx
    args: [--exclude-newer, "2026-11-01", mcp-server-git@2026.10.19]
