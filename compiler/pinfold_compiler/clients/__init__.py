"""The files in which MCP clients keep their servers."""
