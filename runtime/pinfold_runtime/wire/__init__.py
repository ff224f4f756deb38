"""MCP's message shapes and framing, shared by both sides of the gate."""
