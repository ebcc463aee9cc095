CREATE TABLE task_lines (
    project VARCHAR, id VARCHAR, title VARCHAR, status VARCHAR, priority INTEGER, type VARCHAR, assignee VARCHAR,
    parent VARCHAR, is_submitted BOOLEAN, is_work BOOLEAN, is_held BOOLEAN, created_at TIMESTAMPTZ,
    updated_at TIMESTAMPTZ, defer_until TIMESTAMPTZ, lease_until TIMESTAMPTZ, line VARCHAR
);
CREATE TABLE task_history (
    project VARCHAR, task_id VARCHAR, number BIGINT, created_at TIMESTAMPTZ, actor VARCHAR, event VARCHAR,
    detail VARCHAR
);
CREATE TABLE mirrored_board (revision BIGINT);

CREATE VIEW task_dependencies AS
SELECT project, id AS task_id, entry.depends_on_id, entry.type, entry.created_at, entry.created_by
FROM (SELECT project, id, unnest(from_json(line -> 'dependencies', '[{
    "depends_on_id": "VARCHAR", "type": "VARCHAR", "created_at": "TIMESTAMPTZ", "created_by": "VARCHAR"
}]')) AS entry FROM task_lines);

CREATE VIEW task_comments AS
SELECT project, id AS task_id, entry.author, entry.text, entry.created_at
FROM (SELECT project, id, unnest(from_json(line -> 'comments', '[{
    "author": "VARCHAR", "text": "VARCHAR", "created_at": "TIMESTAMPTZ"
}]')) AS entry FROM task_lines);

-- Leases and deferrals end by the clock, with no write that a mirror could follow.
CREATE VIEW tasks AS
WITH current AS (
    SELECT *, coalesce(lease_until <= now(), false) AS has_lapsed, coalesce(defer_until > now(), false) AS is_deferred
    FROM task_lines
), put_off AS (
    SELECT DISTINCT d.project, d.task_id AS id, true AS by_parent
    FROM task_dependencies d JOIN current p ON p.project = d.project AND p.id = d.depends_on_id
    WHERE d.type = 'parent-child' AND p.is_deferred
)
SELECT id, title, if(has_lapsed, 'open', status) AS status, priority, type,
    if(has_lapsed, NULL, assignee) AS assignee, parent,
    (has_lapsed OR status = 'open') AND is_work AND NOT is_held AND NOT is_deferred AND by_parent IS NULL AS is_ready,
    is_submitted, line ->> 'description' AS description, line ->> 'design' AS design,
    line ->> 'acceptance_criteria' AS acceptance_criteria, line ->> 'notes' AS notes,
    coalesce(from_json(line -> 'labels', '["VARCHAR"]'), []) AS labels, line -> 'metadata' AS metadata,
    CAST(line ->> 'estimated_minutes' AS INTEGER) AS estimated_minutes,
    coalesce(TRY_CAST(line ->> '$.hive.attempts' AS INTEGER), 0) AS attempts, line ->> 'created_by' AS created_by,
    created_at, updated_at, TRY_CAST(line ->> 'started_at' AS TIMESTAMPTZ) AS started_at,
    TRY_CAST(line ->> 'closed_at' AS TIMESTAMPTZ) AS closed_at, line ->> 'close_reason' AS close_reason,
    TRY_CAST(line ->> 'due_at' AS TIMESTAMPTZ) AS due_at, defer_until,
    if(has_lapsed, NULL, lease_until) AS lease_until, project
FROM current LEFT JOIN put_off USING (project, id);
