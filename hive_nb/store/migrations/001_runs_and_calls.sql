CREATE TABLE journals (name VARCHAR, folded_bytes BIGINT);
CREATE TABLE sessions (id VARCHAR, name VARCHAR, project VARCHAR, created_at TIMESTAMPTZ);
CREATE TABLE runs (
    id VARCHAR, session_id VARCHAR, project VARCHAR, cell_id VARCHAR, started_at TIMESTAMPTZ,
    prompt VARCHAR, role VARCHAR, model VARCHAR, status VARCHAR, answer VARCHAR, error VARCHAR,
    duration DOUBLE, input_tokens BIGINT, output_tokens BIGINT, cost DOUBLE, budget DOUBLE,
    replayed BOOLEAN, compacted_history JSON, journal VARCHAR
);
CREATE TABLE agents (
    id VARCHAR, run_id VARCHAR, name VARCHAR, parent VARCHAR, role VARCHAR, model VARCHAR, task VARCHAR,
    status VARCHAR, report VARCHAR, error VARCHAR, started_at TIMESTAMPTZ, duration DOUBLE
);
CREATE TABLE messages (
    id VARCHAR, session_id VARCHAR, run_id VARCHAR, agent VARCHAR, position INTEGER, role VARCHAR,
    text VARCHAR, context VARCHAR, reasoning VARCHAR, details JSON, created_at TIMESTAMPTZ
);
CREATE TABLE calls (
    id VARCHAR, run_id VARCHAR, agent VARCHAR, role VARCHAR, model VARCHAR, input_tokens BIGINT,
    cached_tokens BIGINT, cache_write_tokens BIGINT, output_tokens BIGINT, cost DOUBLE,
    estimated BOOLEAN, replayed BOOLEAN, error VARCHAR, started_at TIMESTAMPTZ, duration DOUBLE
);
CREATE TABLE tool_calls (
    id VARCHAR, run_id VARCHAR, agent VARCHAR, tool VARCHAR, arguments JSON, result VARCHAR,
    success BOOLEAN, started_at TIMESTAMPTZ, duration DOUBLE
);
