"""Past these, Narya refuses quickly and names the limit."""

SERVERS = 1_024
TOOLS_PER_SERVER = 10_000
MESSAGE_BYTES = 64 * 1024 * 1024
# Four KiB for each server. TOML is read in Python, at about a MiB a second.
CONFIG_BYTES = 4 * 1024 * 1024
NESTING = 200
BATCH = 10_000
CALLS_IN_FLIGHT = 1_024
# Seconds that a call waits for a server that is down, if it is about to be tried again.
WAIT_FOR_CONNECTION = 10

MESSAGE_TOO_LARGE = f"a message is over the limit of {MESSAGE_BYTES >> 20} MiB"
NESTED_TOO_DEEPLY = f"a message is over the limit of {NESTING} levels of JSON nesting"
FILE_NESTED_TOO_DEEPLY = f"it is over the limit of {NESTING} levels of nesting"
