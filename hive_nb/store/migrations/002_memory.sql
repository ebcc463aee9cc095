CREATE TABLE memories (
    id VARCHAR, text VARCHAR, type VARCHAR, importance INTEGER, tags VARCHAR, project VARCHAR, source VARCHAR,
    session_id VARCHAR, run_id VARCHAR, created_at TIMESTAMPTZ, last_used_at TIMESTAMPTZ, uses INTEGER,
    expires_at TIMESTAMPTZ
);
CREATE TABLE edges (id VARCHAR, source VARCHAR, type VARCHAR, target VARCHAR, created_at TIMESTAMPTZ);
CREATE TABLE mirrored (revision BIGINT);
