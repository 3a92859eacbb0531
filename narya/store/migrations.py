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
    """
    ALTER TABLE records ADD COLUMN session TEXT;
    CREATE INDEX records_by_session ON records (session) WHERE session IS NOT NULL;
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        directory TEXT NOT NULL,
        title TEXT NOT NULL,
        archived INTEGER NOT NULL,
        updated INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX sessions_by_use ON sessions (archived, updated, id);
    CREATE TABLE turns (id TEXT PRIMARY KEY, is_open INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX open_turns ON turns (is_open) WHERE is_open;
    CREATE TABLE inbox (place INTEGER PRIMARY KEY, id TEXT NOT NULL, turn TEXT NOT NULL, body BLOB NOT NULL);
    CREATE TABLE message_keys (
        session TEXT NOT NULL,
        key TEXT NOT NULL,
        turn TEXT NOT NULL,
        PRIMARY KEY (session, key)
    ) WITHOUT ROWID;
    CREATE TABLE messages (
        place INTEGER PRIMARY KEY,
        session TEXT NOT NULL,
        lane TEXT NOT NULL,
        id TEXT NOT NULL,
        origin TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX messages_by_lane ON messages (lane);
    CREATE INDEX messages_by_id ON messages (lane, id);
    CREATE VIRTUAL TABLE message_words USING fts5 (words, content = '');
    CREATE TABLE indexed_messages (last_place INTEGER NOT NULL);
    INSERT INTO indexed_messages VALUES (0);
    CREATE TABLE usage (
        time INTEGER NOT NULL,
        session TEXT NOT NULL,
        turn TEXT NOT NULL,
        model TEXT NOT NULL,
        input INTEGER NOT NULL,
        cache_read INTEGER NOT NULL,
        cache_write INTEGER NOT NULL,
        output INTEGER NOT NULL,
        cost REAL
    );
    """,
    """
    CREATE TABLE grants (
        id TEXT PRIMARY KEY,
        rule TEXT NOT NULL,
        directory TEXT NOT NULL,
        session TEXT,
        time INTEGER NOT NULL
    );
    CREATE UNIQUE INDEX grants_by_place ON grants (directory, coalesce(session, ''), rule);
    CREATE TABLE trusted (path TEXT PRIMARY KEY, time INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE lanes (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        session TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX lanes_by_session ON lanes (session);
    ALTER TABLE usage ADD COLUMN lane TEXT;
    CREATE INDEX usage_by_session ON usage (session, lane);
    CREATE INDEX inbox_by_id ON inbox (id);
    CREATE TABLE intercom (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL,
        sender TEXT,
        recipient TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE TABLE monitors (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        session TEXT NOT NULL,
        status TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX monitors_by_session ON monitors (session);
    CREATE INDEX running_monitors ON monitors (status) WHERE status = 'running';
    CREATE TABLE schedules (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        last_due INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX active_schedules ON schedules (status) WHERE status = 'active';
    CREATE TABLE fires (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        schedule TEXT NOT NULL,
        is_open INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX fires_by_schedule ON fires (schedule);
    CREATE INDEX open_fires ON fires (is_open) WHERE is_open;
    CREATE TABLE workflow_runs (
        place INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        is_open INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX open_workflow_runs ON workflow_runs (is_open) WHERE is_open;
    CREATE TABLE workflow_steps (
        place INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        key TEXT NOT NULL,
        body BLOB NOT NULL,
        result BLOB,
        UNIQUE (run, key)
    );
    """,
    "CREATE INDEX sessions_by_directory ON sessions (directory, archived, updated, id)",
)
