"""Workflows.

`runs` starts and resumes each run as a turn. In that turn, `process` starts `child` with the workflow's code,
and `steps` does what the child asks for, or answers from the store.
"""

from narya.automation.workflows.runs import Workflows

__all__ = ["Workflows"]
