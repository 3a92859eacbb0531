"""A scripted model server for the four provider wires. See docs/sample-model.md."""
