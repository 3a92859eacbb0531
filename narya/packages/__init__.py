"""What is installed: each package with its entries, tool servers, hooks and extensions."""
