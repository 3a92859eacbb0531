"""MCP over streamable HTTP, on the API's socket."""
