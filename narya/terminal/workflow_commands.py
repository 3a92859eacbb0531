"""The slash commands for workflows. Each docstring is the command's help."""

from narya.terminal.command_type import Command

COMMANDS: dict[str, Command] = {}
