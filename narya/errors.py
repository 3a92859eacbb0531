"""The NRY catalogue. Every error that Narya reports is one of these."""

from collections.abc import Iterable, Mapping
from enum import Enum

from narya._util.text import shorten, suggestion

_MESSAGE_LENGTH = 4096


class Problem(Enum):
    """A class of error. Codes below NRY-1000 are fixed by the Narya Host API."""

    STORE_REFUSED = "NRY-0012", 500, "The store refused a write"
    UNKNOWN_SESSION = "NRY-0002", 404, "Session not found"
    INTERNAL = "NRY-1000", 500, "Internal error"
    NO_SUCH_OPERATION = "NRY-1001", 404, "No such operation"
    METHOD_NOT_ALLOWED = "NRY-1002", 405, "Method not allowed"
    INVALID_REQUEST = "NRY-1003", 422, "Invalid request"
    TOO_LARGE = "NRY-1004", 413, "Request too large"
    TOO_MANY_CALLS = "NRY-1005", 429, "Too many calls in flight"
    UNKNOWN_SERVER = "NRY-1010", 404, "Tool server not found"
    UNKNOWN_TOOL = "NRY-1011", 404, "Tool not found"
    UNKNOWN_CALL = "NRY-1012", 404, "Tool call not found"
    NO_SIGN_IN = "NRY-1013", 409, "The tool server has no sign-in"
    DENIED = "NRY-1014", 403, "The tool is denied"
    UNKNOWN_ASK = "NRY-1015", 404, "Permission ask not found"
    UNKNOWN_TURN = "NRY-1016", 404, "Turn not found"
    SESSION_ARCHIVED = "NRY-1017", 409, "The session is archived"
    TOO_MANY_TURNS = "NRY-1018", 429, "Too many turns"
    SERVER_DOWN = "NRY-1020", 503, "The call was not run"
    OUTCOME_UNKNOWN = "NRY-1021", 502, "The call's outcome is unknown"
    CALL_TIMED_OUT = "NRY-1022", 504, "The call timed out"
    SERVER_ERROR = "NRY-1023", 502, "The tool server answered with an error"
    INPUT_NEEDED = "NRY-1024", 502, "The tool needs input that this caller cannot give"
    SIGN_IN_NEEDED = "NRY-1025", 503, "The tool server needs a sign-in"
    NO_MODEL = "NRY-1030", 409, "No model can be used"
    PROVIDER_FAILED = "NRY-1031", 502, "The provider failed"
    LIMIT_REACHED = "NRY-1032", 409, "The turn reached a limit"
    INTERRUPTED = "NRY-1033", 409, "The turn was interrupted"
    CONTEXT_FULL = "NRY-1034", 409, "The conversation does not fit the model"
    SETTINGS_UNUSABLE = "NRY-1035", 409, "The settings for sessions have a mistake"
    UNKNOWN_GRANT = "NRY-1036", 404, "Grant not found"
    UNKNOWN_ENTRY = "NRY-1037", 404, "Skill, command or agent not found"
    ENTRY_UNUSABLE = "NRY-1038", 409, "The skill, command or agent cannot be used"
    FILES_CHANGED = "NRY-1040", 409, "Files have changed since"
    NO_CHECKPOINT = "NRY-1041", 409, "There is no checkpoint"
    WORKTREE_FAILED = "NRY-1042", 409, "The worktree cannot be used"
    SESSION_BUSY = "NRY-1043", 409, "A turn is running"
    UNKNOWN_PACKAGE = "NRY-1050", 404, "Package not found"
    BAD_PACKAGE = "NRY-1051", 409, "The package cannot be installed"
    BLOCKED_BY_HOOK = "NRY-1052", 409, "A hook stopped the turn"
    UNKNOWN_MONITOR = "NRY-1060", 404, "Monitor not found"
    TOO_MANY_MONITORS = "NRY-1061", 429, "Too many monitors"
    UNKNOWN_SCHEDULE = "NRY-1070", 404, "Schedule not found"
    TOO_MANY_SCHEDULES = "NRY-1071", 429, "Too many schedules"
    SCHEDULE_ENDED = "NRY-1072", 409, "The schedule has ended"
    UNKNOWN_RUN = "NRY-1080", 404, "Workflow run not found"
    WORKFLOW_FAILED = "NRY-1081", 409, "The workflow failed"
    NOT_RESUMABLE = "NRY-1082", 409, "The run cannot be resumed"
    NO_HOST = "NRY-1100", 503, "No host is running"
    HOST_RUNNING = "NRY-1101", 409, "A host is already running"
    BAD_HOME = "NRY-1102", 500, "The home cannot be used"
    BAD_CONFIG = "NRY-1103", 500, "The config cannot be read"
    BAD_STORE = "NRY-1104", 500, "The store cannot be used"
    LIFECYCLE = "NRY-1105", 500, "The host could not be started or stopped"

    def __init__(self, code: str, http_status: int, title: str) -> None:
        self.code = code
        self.http_status = http_status
        self.title = title


class NaryaError(Exception):
    """An error with a code. `message` names the cause and, where there is one, the next step."""

    def __init__(self, problem: Problem, message: str, fields: Mapping[str, str] | None = None) -> None:
        self.problem = problem
        self.code = problem.code
        self.title = problem.title
        self.message = shorten(message, _MESSAGE_LENGTH)
        self.fields = fields
        super().__init__(self.message)


class NoHostError(NaryaError):
    """Nothing answers on the home's socket."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem.NO_HOST, message)


def invalid_request(fields: Mapping[str, str]) -> NaryaError:
    summary = "; ".join(f"{name}: {cause}" for name, cause in fields.items())
    return NaryaError(Problem.INVALID_REQUEST, summary, fields)


def first_cause(error: BaseException) -> BaseException:
    """The first error inside any number of exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def unknown_server(name: str, known: Iterable[str]) -> NaryaError:
    return NaryaError(Problem.UNKNOWN_SERVER, f'No server is declared as "{name}"{suggestion(name, known)}.')
