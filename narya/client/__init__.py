"""Talking to a host over its socket, and starting and stopping one."""
