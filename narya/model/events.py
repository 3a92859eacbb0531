"""The types of event that the host logs."""

from enum import StrEnum


class EventType(StrEnum):
    HOST_STARTED = "host.started"
    HOST_STOPPED = "host.stopped"
    STATUS_CHANGED = "tool-server.status-changed"
    TOOLS_CHANGED = "tool-server.tools-changed"
    SIGN_IN_STARTED = "sign-in.started"
    SIGN_IN_FINISHED = "sign-in.finished"
    SIGN_IN_FORGOTTEN = "sign-in.forgotten"
    CALL_FINISHED = "tool-call.finished"
    PERMISSION_ASKED = "permission.asked"
    PERMISSION_DECIDED = "permission.decided"
    CONFIG_RELOADED = "config.reloaded"
    CONFIG_REJECTED = "config.rejected"
    STORE_RECOVERED = "store.recovered"
    STREAM_GAP = "stream.gap"
