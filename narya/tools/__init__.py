"""Tools from any source: the path that each call takes, the registry, the catalogue and search."""
