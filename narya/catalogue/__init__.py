"""The registry of tools, and the budgeted part of it that a model is shown."""
