-- Format 1. Users keep stores of every released format, so a change here needs a new number and a migration.

-- The names that have resolved. A webhook for one of them is stored even while its name is gone.
CREATE TABLE sources (name TEXT NOT NULL UNIQUE) STRICT;

-- Heads and bodies are kept apart from this table, so that listing it reads little.
CREATE TABLE webhooks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- receiving, pending, sending, uncertain or failed
    state TEXT NOT NULL,
    source TEXT NOT NULL,
    -- Both are microseconds since 1970. The first gives the order of delivery, and the age counts from the second.
    arrived_us INTEGER NOT NULL,
    queued_us INTEGER NOT NULL,
    route TEXT NOT NULL,
    -- The upstream's host, if the path named it.
    host TEXT,
    method TEXT NOT NULL,
    target TEXT NOT NULL,
    request_id TEXT NOT NULL,
    delivery TEXT,
    event TEXT,
    body_bytes INTEGER NOT NULL,
    -- What it counts for against the limits.
    bytes INTEGER NOT NULL,
    error TEXT
) STRICT;
CREATE INDEX queue ON webhooks (state, source, arrived_us);

-- Position 0 holds the header fields as HTTP/1.1 writes them, and the others hold the body.
CREATE TABLE pieces (
    webhook INTEGER NOT NULL,
    position INTEGER NOT NULL,
    crc32 INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (webhook, position)
) STRICT;

-- The triggers keep these sums right, whichever process changes a webhook.
CREATE TABLE tallies (
    source TEXT NOT NULL,
    state TEXT NOT NULL,
    count INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (source, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER on_insert AFTER INSERT ON webhooks BEGIN
    INSERT INTO tallies VALUES (new.source, new.state, 1, new.bytes)
        ON CONFLICT DO UPDATE SET count = count + 1, bytes = bytes + new.bytes;
END;

CREATE TRIGGER on_update AFTER UPDATE ON webhooks BEGIN
    UPDATE tallies SET count = count - 1, bytes = bytes - old.bytes WHERE source = old.source AND state = old.state;
    INSERT INTO tallies VALUES (new.source, new.state, 1, new.bytes)
        ON CONFLICT DO UPDATE SET count = count + 1, bytes = bytes + new.bytes;
    DELETE FROM tallies WHERE source = old.source AND count = 0;
END;

CREATE TRIGGER on_delete AFTER DELETE ON webhooks BEGIN
    UPDATE tallies SET count = count - 1, bytes = bytes - old.bytes WHERE source = old.source AND state = old.state;
    DELETE FROM tallies WHERE source = old.source AND count = 0;
    DELETE FROM pieces WHERE webhook = old.id;
END;
