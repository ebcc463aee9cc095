ALTER TABLE sessions ADD COLUMN listed BOOLEAN;
ALTER TABLE sessions ADD COLUMN origin VARCHAR;
ALTER TABLE runs ADD COLUMN copy_of VARCHAR;
CREATE TABLE deleted_cells (id VARCHAR, session_id VARCHAR, cell_id VARCHAR, deleted_at TIMESTAMPTZ);
CREATE TABLE wraps (
    id VARCHAR, session_id VARCHAR, project VARCHAR, digest VARCHAR, summary VARCHAR, learned JSON,
    open_items JSON, created_at TIMESTAMPTZ
);
