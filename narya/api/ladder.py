"""Skills and commands, and the trust that a repository's own need."""
