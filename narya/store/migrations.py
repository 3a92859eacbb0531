"""The store's format. Its version is the number of migrations applied, kept in `user_version`.

Never edit a migration that has been released. Add one.
"""

MIGRATIONS = (
    """
    CREATE TABLE call_counts (server TEXT PRIMARY KEY, calls INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE tool_calls (
        id TEXT PRIMARY KEY,
        updated_at REAL NOT NULL,
        status TEXT NOT NULL,
        outcome BLOB
    );
    CREATE INDEX tool_calls_by_age ON tool_calls (updated_at);
    CREATE TABLE records (
        id INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,
        latest INTEGER NOT NULL,
        position INTEGER NOT NULL,
        type TEXT NOT NULL,
        server TEXT,
        data TEXT NOT NULL
    );
    CREATE INDEX records_by_type ON records (type);
    CREATE INDEX records_by_server ON records (server);
    CREATE INDEX records_by_server_and_type ON records (server, type);
    CREATE TABLE known_tools (server TEXT PRIMARY KEY, digests BLOB NOT NULL);
    CREATE TABLE credentials (
        server TEXT NOT NULL,
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        expires_at REAL NOT NULL,
        PRIMARY KEY (server, key)
    );
    """,
)
