CREATE TABLE schedule_changes (id VARCHAR, schedule_id VARCHAR, revision BIGINT, deleted BOOLEAN, entry JSON);
CREATE VIEW schedules AS
SELECT unnest(from_json(entry, '{
    "id": "VARCHAR", "name": "VARCHAR", "project": "VARCHAR", "folder": "VARCHAR", "kind": "VARCHAR",
    "rule": "VARCHAR", "timezone": "VARCHAR", "prompt": "VARCHAR", "notebook": "VARCHAR", "model": "VARCHAR",
    "budget": "DOUBLE", "approve": "VARCHAR", "deliver": "VARCHAR", "source": "VARCHAR", "created_at": "TIMESTAMPTZ",
    "status": "VARCHAR", "next_run_at": "TIMESTAMPTZ", "running_since": "TIMESTAMPTZ", "last_run_at": "TIMESTAMPTZ",
    "runs": "INTEGER", "failures": "INTEGER", "error": "VARCHAR"
}'))
FROM (FROM schedule_changes QUALIFY row_number() OVER (PARTITION BY schedule_id ORDER BY revision DESC) = 1)
WHERE NOT deleted;
CREATE TABLE schedule_runs (
    id VARCHAR, schedule_id VARCHAR, name VARCHAR, project VARCHAR, started_at TIMESTAMPTZ, status VARCHAR,
    answer VARCHAR, error VARCHAR, cost DOUBLE, duration DOUBLE, trigger VARCHAR, run_id VARCHAR, output VARCHAR
);
