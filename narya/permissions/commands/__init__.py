"""Shell commands as permission rules see them."""
