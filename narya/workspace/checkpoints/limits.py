"""The bounds on checkpoints."""

MB = 1_000_000

# In one workspace, folders included.
FILES = 200_000
FILE_BYTES = 20 * MB
IGNORED_FILE_BYTES = 1 * MB
# What one scan may copy, and how long it may take.
SCAN_BYTES = 1000 * MB
SCAN_SECONDS = 20.0

STORE_BYTES = 4000 * MB
PRUNED_BYTES = 2000 * MB
KEPT_SECONDS = 14 * 24 * 3600

# Of the files compared for one answer, and of its diffs.
COMPARED_BYTES = 50 * MB
DIFF_CHARACTERS = 2 * MB
DIFF_SECONDS = 5.0


class LimitError(Exception):
    """No checkpoint can be made. Its text is a clause that says why."""
