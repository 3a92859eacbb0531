"""The HTTP API: a module of handlers for each tag."""
