"""The skills, commands, agents and workflows that are in force for a directory."""
