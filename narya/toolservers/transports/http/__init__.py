"""Streamable HTTP and HTTP+SSE."""
