"""Running a model's shell command, in a sandbox or with none."""

from narya.workspace.shell.access import Access
from narya.workspace.shell.environment import command_environment
from narya.workspace.shell.sandboxes import Sandboxes
from narya.workspace.shell.shell import CommandResult, Lasting, Shell

__all__ = ["Access", "CommandResult", "Lasting", "Sandboxes", "Shell", "command_environment"]
