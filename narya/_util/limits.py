"""Past these, Narya refuses quickly and names the limit."""

SERVERS = 1_024
TOOLS_PER_SERVER = 10_000
MESSAGE_BYTES = 64 * 1024 * 1024
# Four KiB for each server. TOML is read in Python, at about a MiB a second.
CONFIG_BYTES = 4 * 1024 * 1024
NESTING = 200
BATCH = 10_000
# The members of a result or of params, where the message has NaN or a lone surrogate.
ODD_MEMBERS = 1_000
# These two are decoded whole, which takes up to forty times their size.
ERROR_DATA_BYTES = 1024 * 1024
ASKED_ARGUMENT_BYTES = 8 * 1024 * 1024
CALLS_IN_FLIGHT = 1_024
USER_MESSAGE_BYTES = 8 * 1024 * 1024
QUEUED_TURNS = 100
WAITING_CHARACTERS = 200_000_000
RUNNING_TURNS = 256
INTERCOM_CHARACTERS = 30_000
MONITORS = 32
MONITOR_OUTPUT_BYTES = 8 * 1024 * 1024
SCHEDULES = 1_000
WORKFLOW_STEPS = 10_000
WORKFLOW_MEMORY_BYTES = 2 * 1024 * 1024 * 1024
SUBAGENT_DEPTH = 3
SUBAGENTS_AT_ONCE = 8
SUBAGENTS_A_TURN = 200
# Seconds that a call waits for a server that is down, if it is about to be tried again.
WAIT_FOR_CONNECTION = 10

MESSAGE_TOO_LARGE = f"a message is over the limit of {MESSAGE_BYTES >> 20} MiB"
REPLIES_UNREAD = "the server keeps asking, and does not read the replies"
NESTED_TOO_DEEPLY = f"a message is over the limit of {NESTING} levels of JSON nesting"
FILE_NESTED_TOO_DEEPLY = f"it is over the limit of {NESTING} levels of nesting"
