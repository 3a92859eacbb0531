"""Past these, Narya refuses quickly and names the limit."""

SERVERS = 1_024
TOOLS_PER_SERVER = 10_000
MESSAGE_BYTES = 64 * 1024 * 1024
NESTING = 200
CALLS_IN_FLIGHT = 1_024

MESSAGE_TOO_LARGE = f"a message is over the limit of {MESSAGE_BYTES >> 20} MiB"
NESTED_TOO_DEEPLY = f"a message is over the limit of {NESTING} levels of JSON nesting"
