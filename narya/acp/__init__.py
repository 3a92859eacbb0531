"""`narya acp`: an agent for editors, over the Agent Client Protocol. It works through the public API."""
