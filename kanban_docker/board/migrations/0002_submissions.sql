-- Format 2: submissions are kept rows with a stored stage, and a run stores a spec of its own.

DROP TRIGGER IF EXISTS kd_block_event;
DROP TRIGGER IF EXISTS kd_block_insert;
DROP TRIGGER IF EXISTS kd_block_update;
DROP TRIGGER IF EXISTS kd_block_delete;
DROP INDEX IF EXISTS kd_runs_held;
DROP INDEX IF EXISTS kd_findings_by_card;

ALTER TABLE kd_passes RENAME TO kd_sessions;
DELETE FROM kd_sessions WHERE kind != 'metrics';  -- Their cookies went to every port of the host.
ALTER TABLE kd_findings RENAME TO kd_judgements;
ALTER TABLE kd_judgements ADD COLUMN submission_id INTEGER;
ALTER TABLE kd_runs RENAME COLUMN terms TO spec;
ALTER TABLE kd_runs RENAME COLUMN held TO active;
ALTER TABLE kd_runs ADD COLUMN fault TEXT;
ALTER TABLE kd_runs ADD COLUMN tokens_cache_writes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kd_runs ADD COLUMN tokens_priced INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kd_runs ADD COLUMN cost REAL NOT NULL DEFAULT 0;
ALTER TABLE kd_runs ADD COLUMN tree TEXT;
ALTER TABLE kd_runs ADD COLUMN seen_comment INTEGER NOT NULL DEFAULT 0;
UPDATE kd_runs SET seen_comment = (SELECT coalesce(max(id), 0) FROM task_comments) WHERE NOT active;
ALTER TABLE kd_cards ADD COLUMN open_link INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kd_cards ADD COLUMN token_budget INTEGER;
ALTER TABLE kd_cards ADD COLUMN cost_budget REAL;
ALTER TABLE kd_spending ADD COLUMN tokens_priced INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kd_spending ADD COLUMN cost REAL NOT NULL DEFAULT 0;

-- A stored lane has the keys and defaults of a spec of version 1.
UPDATE kd_runs SET spec = json_set(spec, '$.version', 1);

CREATE TABLE kd_branches (
    task_id TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    base TEXT NOT NULL,
    name TEXT NOT NULL,
    base_commit TEXT,
    start TEXT NOT NULL,
    head TEXT NOT NULL,
    tree TEXT,
    has_change INTEGER NOT NULL,
    parents TEXT NOT NULL,
    tip TEXT,
    has_edits INTEGER NOT NULL,
    clone_at TEXT,
    clone_on_host INTEGER NOT NULL,
    unsaved INTEGER NOT NULL,
    pushed TEXT,
    pushed_revision TEXT,
    pr_url TEXT,
    base_is_remote INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE kd_pull_requests (
    task_id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    remote TEXT,
    base TEXT,
    submission_id INTEGER,
    stacked_on TEXT,
    is_approved INTEGER NOT NULL,
    stays_draft INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    seen TEXT,
    answered TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE kd_bases (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    tip TEXT,
    changes INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (repo, name)
) WITHOUT ROWID;

CREATE TABLE kd_submissions (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    is_latest INTEGER NOT NULL DEFAULT 1,
    stage TEXT NOT NULL,
    reason TEXT,
    lane TEXT NOT NULL,
    spec TEXT NOT NULL,
    run_id INTEGER,
    summary TEXT,
    metadata TEXT,
    artifacts TEXT NOT NULL,
    revision TEXT NOT NULL,
    tree TEXT,
    base_commit TEXT,
    start TEXT,
    has_change INTEGER NOT NULL,
    parents TEXT NOT NULL,
    needs_check INTEGER NOT NULL,
    asks_review INTEGER NOT NULL,
    is_edited INTEGER NOT NULL,
    reviewers TEXT NOT NULL,
    approvals TEXT NOT NULL,
    reviewer TEXT,
    failed_checks INTEGER NOT NULL,
    failed_landings INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    failing_base TEXT,
    hold TEXT,
    position INTEGER,
    message TEXT,
    landed TEXT,
    was_undone INTEGER NOT NULL
);

CREATE TABLE kd_line_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    revision TEXT NOT NULL,
    blob TEXT NOT NULL,
    quote TEXT NOT NULL,
    is_sent INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    path TEXT NOT NULL,
    line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    side TEXT NOT NULL
);

CREATE TABLE kd_steps (
    task_id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    lane TEXT NOT NULL,
    spec TEXT,
    revision TEXT NOT NULL,
    tries INTEGER NOT NULL,
    run_id INTEGER
) WITHOUT ROWID;

CREATE TABLE kd_checks (
    tree TEXT NOT NULL,
    check_key TEXT NOT NULL,
    passed INTEGER NOT NULL,
    output TEXT NOT NULL,
    PRIMARY KEY (tree, check_key)
) WITHOUT ROWID;

CREATE TABLE kd_stacks (
    parent_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, task_id)
) WITHOUT ROWID;

CREATE TABLE kd_moves (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL
);

-- The commits are still in the user's repository. pipeline/upgrade.py fetches them, and fills in the rest.
INSERT INTO kd_branches
SELECT task_id, repo, base, branch, NULL, since, head, NULL, head != start,
       (SELECT json_group_object(value, key) FROM json_each(inherited)),
       branch_tip, 0, clone_at, clone_on_host, unsaved, pushed, pushed, pr_url, 0
FROM kd_work;

INSERT INTO kd_bases (repo, name) SELECT DISTINCT repo, base FROM kd_work;

-- A landing's check no longer makes its card run. One that was under way is stopped, and its card can land again.
CREATE TEMP TABLE due AS
SELECT task_id, step, current_run_id FROM kd_deliveries JOIN tasks ON id = task_id
WHERE step IS NOT NULL AND status = 'running' AND claim_lock = lock;

UPDATE task_runs SET status = 'reclaimed', outcome = 'reclaimed', ended_at = unixepoch(), claim_lock = NULL,
                     error = 'the board was upgraded during this run'
WHERE id IN (SELECT current_run_id FROM due WHERE step = 'land');
UPDATE tasks SET status = 'done', claim_lock = NULL, current_run_id = NULL
WHERE id IN (SELECT task_id FROM due WHERE step = 'land');

INSERT INTO kd_submissions (
    task_id, stage, lane, spec, run_id, summary, metadata, artifacts, revision, has_change, parents, needs_check,
    asks_review, is_edited, reviewers, approvals, reviewer, failed_checks, failed_landings, rounds, landed, was_undone
)
SELECT
    delivery.task_id,
    CASE
        WHEN work.landed IS NOT NULL AND work.head != work.start THEN 'landed'
        WHEN due.step = 'check' THEN 'checking'
        WHEN due.step = 'review' THEN 'reviewing'
        WHEN accepted AND status = 'done' THEN 'accepted'
        WHEN status = 'blocked' AND asks_review THEN 'awaiting_review'
        ELSE 'superseded'
    END,
    delivery.lane, json_set(terms, '$.version', 1), facts ->> 'run_id', summary, nullif(metadata, 'null'),
    coalesce(facts -> 'artifacts', '[]'), revision, coalesce(revision != work.start, 0),
    coalesce((SELECT parents FROM kd_branches WHERE task_id = delivery.task_id), '{}'),
    due.step IS 'check', asked, 0, coalesce(terms -> 'reviewer', '[]'),
    (
        -- A request for changes voids every approval before it.
        SELECT json_group_array(DISTINCT json_array(gate, author)) FROM kd_judgements AS approval
        WHERE task_id = delivery.task_id AND revision = delivery.revision AND judgement = 'approved' AND NOT EXISTS (
            SELECT 1 FROM kd_judgements
            WHERE task_id = delivery.task_id AND judgement = 'changes_requested' AND id > approval.id
        )
    ),
    iif(due.step = 'review', reviewer, NULL), failed_checks, 0, rounds,
    iif(work.head != work.start, work.landed, NULL), 0
FROM kd_deliveries AS delivery
JOIN tasks ON tasks.id = delivery.task_id
LEFT JOIN kd_work AS work USING (task_id)
LEFT JOIN kd_blocks USING (task_id)
LEFT JOIN due USING (task_id)
ORDER BY tasks.rowid;

INSERT INTO kd_pull_requests (task_id, state, submission_id, is_approved, stays_draft, rounds, answered)
SELECT task_id, iif(work.landed IS NULL, 'open', 'merged'), iif(revision = pushed, id, NULL), 1, 0, 0, '[]'
FROM kd_work AS work LEFT JOIN kd_submissions USING (task_id) WHERE pr_url IS NOT NULL;

INSERT INTO kd_steps
SELECT task_id, due.step, iif(due.step = 'review', reviewer, lane),
       iif(due.step = 'check', json_set(terms, '$.version', 1), NULL), revision, tries, current_run_id
FROM due JOIN kd_deliveries USING (task_id) WHERE due.step != 'land';

-- Hermes releases after 0.19.0 requeue a running card that has no expiry.
UPDATE tasks SET claim_expires = unixepoch() + 86400
WHERE status = 'running' AND claim_expires IS NULL
  AND id IN (SELECT task_id FROM kd_steps UNION ALL SELECT task_id FROM kd_runs WHERE active);

DROP TABLE due;
DROP TABLE kd_blocks;
DROP TABLE kd_deliveries;
DROP TABLE kd_work;
