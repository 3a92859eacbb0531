"""The protocol of hooks, as Claude Code defines it, and running the programs of packages."""
