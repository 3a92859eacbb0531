"""The slash commands for monitors. Each docstring is the command's help."""

from narya.terminal.command_type import Command

COMMANDS: dict[str, Command] = {}
