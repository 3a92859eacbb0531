"""Installing, updating and removing packages. All of it blocks, and runs in the process of a command."""
