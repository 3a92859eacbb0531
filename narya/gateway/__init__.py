"""The MCP endpoint for agents: one router behind the bridge and the HTTP fronts."""
