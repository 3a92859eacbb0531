"""Keeping one instance of a server up, probing it, and queueing its calls."""
