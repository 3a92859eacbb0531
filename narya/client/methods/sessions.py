from narya import operations
from narya.client.methods.common import EveryItem, Method


class SessionsMethods:
    create_session = Method(operations.CreateSession)
    sessions = Method(operations.ListSessions)
    all_sessions = EveryItem(operations.ListSessions)
    session = Method(operations.GetSession)
    update_session = Method(operations.UpdateSession)
    archive_session = Method(operations.ArchiveSession)
    unarchive_session = Method(operations.UnarchiveSession)
    fork_session = Method(operations.ForkSession)
    compact_session = Method(operations.CompactSession)
    lanes = Method(operations.ListLanes)
    all_lanes = EveryItem(operations.ListLanes)
    create_lane = Method(operations.CreateLane)
    usage = Method(operations.GetUsage)
