"""MCP as a client of one server, over any transport."""
