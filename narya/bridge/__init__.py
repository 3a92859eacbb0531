"""`narya mcp`: an agent's stdio, carried to the host. One runs for each agent, so it imports little."""
