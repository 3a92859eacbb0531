"""MCP servers as a source of tools: which instances run, and how each is supervised and spoken to."""
