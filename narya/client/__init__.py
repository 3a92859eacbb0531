"""The Python clients, which talk to a host over its socket."""
