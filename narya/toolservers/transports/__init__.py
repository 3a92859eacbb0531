"""Carrying messages to a server, over stdio or HTTP."""
