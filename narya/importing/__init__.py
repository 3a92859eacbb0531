"""Bringing in the servers that other agents declare."""
