"""Named recipes: instructions, tools, model and policy."""
