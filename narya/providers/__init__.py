"""Models: the four wires, their providers, and what each model can take and costs."""
