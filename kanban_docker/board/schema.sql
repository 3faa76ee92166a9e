-- Hermes Kanban's tables, column for column as in hermes-agent 0.19.0. Never add to them.

CREATE TABLE IF NOT EXISTS tasks (
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    body TEXT,
    assignee TEXT,
    status TEXT NOT NULL,
    priority INTEGER DEFAULT 0,
    created_by TEXT,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    completed_at INTEGER,
    workspace_kind TEXT NOT NULL DEFAULT 'scratch',
    workspace_path TEXT,
    branch_name TEXT,
    project_id TEXT,
    claim_lock TEXT,
    claim_expires INTEGER,
    tenant TEXT,
    result TEXT,
    idempotency_key TEXT,
    consecutive_failures INTEGER NOT NULL DEFAULT 0,
    worker_pid INTEGER,
    last_failure_error TEXT,
    max_runtime_seconds INTEGER,
    last_heartbeat_at INTEGER,
    current_run_id INTEGER,
    workflow_template_id TEXT,
    current_step_key TEXT,
    skills TEXT,
    model_override TEXT,
    max_retries INTEGER,
    goal_mode INTEGER NOT NULL DEFAULT 0,
    goal_max_turns INTEGER,
    session_id TEXT,
    block_kind TEXT,
    block_recurrences INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS task_links (
    parent_id TEXT NOT NULL,
    child_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);

CREATE TABLE IF NOT EXISTS task_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS task_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    run_id INTEGER,
    kind TEXT NOT NULL,
    payload TEXT,
    created_at INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS task_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    profile TEXT,
    step_key TEXT,
    status TEXT NOT NULL,
    claim_lock TEXT,
    claim_expires INTEGER,
    worker_pid INTEGER,
    max_runtime_seconds INTEGER,
    last_heartbeat_at INTEGER,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    outcome TEXT,
    summary TEXT,
    metadata TEXT,
    error TEXT
);

CREATE TABLE IF NOT EXISTS task_attachments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    filename TEXT NOT NULL,
    stored_path TEXT NOT NULL,
    content_type TEXT,
    size INTEGER NOT NULL DEFAULT 0,
    uploaded_by TEXT,
    created_at INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS kanban_notify_subs (
    task_id TEXT NOT NULL,
    platform TEXT NOT NULL,
    chat_id TEXT NOT NULL,
    thread_id TEXT NOT NULL DEFAULT '',
    user_id TEXT,
    notifier_profile TEXT,
    created_at INTEGER NOT NULL,
    last_event_id INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (task_id, platform, chat_id, thread_id)
);

CREATE INDEX IF NOT EXISTS idx_tasks_assignee_status ON tasks (assignee, status);
CREATE INDEX IF NOT EXISTS idx_tasks_status ON tasks (status);
CREATE INDEX IF NOT EXISTS idx_tasks_tenant ON tasks (tenant);
CREATE INDEX IF NOT EXISTS idx_tasks_idempotency ON tasks (idempotency_key);
CREATE INDEX IF NOT EXISTS idx_tasks_session_id ON tasks (session_id);
CREATE INDEX IF NOT EXISTS idx_links_child ON task_links (child_id);
CREATE INDEX IF NOT EXISTS idx_links_parent ON task_links (parent_id);
CREATE INDEX IF NOT EXISTS idx_comments_task ON task_comments (task_id, created_at);
CREATE INDEX IF NOT EXISTS idx_events_task ON task_events (task_id, created_at);
CREATE INDEX IF NOT EXISTS idx_events_run ON task_events (run_id, id);
CREATE INDEX IF NOT EXISTS idx_runs_task ON task_runs (task_id, started_at);
CREATE INDEX IF NOT EXISTS idx_runs_status ON task_runs (status);
CREATE INDEX IF NOT EXISTS idx_attachments_task ON task_attachments (task_id, created_at);
CREATE INDEX IF NOT EXISTS idx_notify_task ON kanban_notify_subs (task_id);

-- Our tables. Hermes may change or delete a card without touching them.

CREATE TABLE IF NOT EXISTS kd_meta (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_cards (
    task_id TEXT PRIMARY KEY,
    not_before REAL NOT NULL DEFAULT 0,     -- backoff: the card is ready, but not claimed until then
    deferrals INTEGER NOT NULL DEFAULT 0,   -- endings in a row that were not counted as failures
    skipped_as TEXT,                        -- the assignee that skipped_nonspawnable was written for
    trusted_path TEXT,                      -- the host path that our own operator named
    trusted_branch TEXT,
    base TEXT,                              -- the branch that was checked out when the card was made
    made_by_task TEXT,                      -- set on cards that a worker made
    made_by_run INTEGER,
    depth INTEGER NOT NULL DEFAULT 0        -- generations of worker-made cards above this one
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_cards_by_maker ON kd_cards (made_by_task) WHERE made_by_task IS NOT NULL;
CREATE INDEX IF NOT EXISTS kd_cards_backoff ON kd_cards (not_before) WHERE not_before > 0;

CREATE TABLE IF NOT EXISTS kd_runs (
    run_id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    lane TEXT NOT NULL,
    runtime TEXT NOT NULL,
    step TEXT,                        -- check, review or land; NULL for the card's own worker
    terms TEXT NOT NULL,              -- the lane as it was at the claim, so later edits cannot change this run
    lock TEXT NOT NULL,
    workspace TEXT NOT NULL,
    log_offset INTEGER NOT NULL,      -- where this run's output starts in the card's log
    time_limit REAL,
    lease REAL NOT NULL,
    lease_expires REAL NOT NULL,
    held INTEGER NOT NULL DEFAULT 1,  -- a worker may exist, even if someone else has ended the run
    served INTEGER NOT NULL,          -- the worker was promised an API
    started_at REAL,
    handle TEXT,                      -- the container's id, or the process's
    image_id TEXT,
    token_id TEXT,                    -- the lane token that a pull worker claimed with
    verdict TEXT,
    verdict_at REAL,
    stop_reason TEXT,
    stop_at REAL,
    trouble TEXT,                     -- why its last call to its model failed
    exit_code INTEGER,
    limits TEXT,                      -- JSON, for its receipt
    revision TEXT,                    -- the commit that it saved or judged
    tokens_in INTEGER NOT NULL DEFAULT 0,
    tokens_out INTEGER NOT NULL DEFAULT 0,
    tokens_cached INTEGER NOT NULL DEFAULT 0,
    writes INTEGER NOT NULL DEFAULT 0
);

-- Two workers never share a card.
CREATE UNIQUE INDEX IF NOT EXISTS kd_runs_held ON kd_runs (task_id) WHERE held;

-- Replies to a run's calls, so that a repeated call has no second effect.
CREATE TABLE IF NOT EXISTS kd_calls (
    run_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (run_id, key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_work (
    task_id TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    base TEXT NOT NULL,
    branch TEXT NOT NULL,
    start TEXT NOT NULL,                 -- the commit that the card began from
    since TEXT NOT NULL,                 -- what its diff is taken against
    head TEXT NOT NULL,                  -- its work, as last saved
    branch_tip TEXT,                     -- where we last put or saw the branch; any other tip is someone's edit
    inherited TEXT NOT NULL,             -- JSON: the other cards' commits that `start` holds, each with its card
    clone_at TEXT,                       -- the commit that the clone was made at or last saved as
    clone_on_host INTEGER NOT NULL,      -- its workers have been host processes, not containers
    unsaved INTEGER NOT NULL DEFAULT 0,  -- the clone may hold edits that are not in head
    candidate TEXT,                      -- the merge that `land` is checking
    landed TEXT,
    pushed TEXT,
    pr_url TEXT,
    accepted_head TEXT                   -- its delivery's revision while that is accepted; here for the index
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_work_unlanded ON kd_work (task_id)
WHERE landed IS NULL AND head != start AND head = accepted_head;

-- A card's latest delivery.
CREATE TABLE IF NOT EXISTS kd_deliveries (
    task_id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    terms TEXT NOT NULL,
    revision TEXT NOT NULL,              -- a commit, or a fingerprint of a plain folder
    summary TEXT,
    metadata TEXT,
    facts TEXT,                          -- JSON that the board itself found out: changed files, diff_path
    asked INTEGER NOT NULL,              -- the worker asked for review
    step TEXT,                           -- the run that is due or going on
    reviewer TEXT,
    lock TEXT,                           -- the card's claim_lock while that step holds
    tries INTEGER NOT NULL,              -- runs of that step that gave no judgement
    failed_checks INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    accepted INTEGER NOT NULL            -- the revision passed every gate; `done` alone does not say so
);

CREATE INDEX IF NOT EXISTS kd_deliveries_due ON kd_deliveries (task_id) WHERE step IS NOT NULL;

CREATE TABLE IF NOT EXISTS kd_findings (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    revision TEXT NOT NULL,
    gate TEXT NOT NULL,
    judgement TEXT NOT NULL,
    author TEXT NOT NULL,
    note TEXT,
    basis TEXT,  -- of a check: a hash of how it was run
    created_at INTEGER NOT NULL
);

CREATE INDEX IF NOT EXISTS kd_findings_by_card ON kd_findings (task_id);

-- The operator's folders that workers have been able to write to.
CREATE TABLE IF NOT EXISTS kd_lent (path TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_hosts (
    run_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    allowed INTEGER NOT NULL,
    PRIMARY KEY (run_id, host, allowed)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_grants (
    task_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (task_id, rule)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_spending (
    lane TEXT NOT NULL,
    day TEXT NOT NULL,  -- UTC
    tokens INTEGER NOT NULL,
    PRIMARY KEY (lane, day)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS kd_tokens (
    id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    note TEXT,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) WITHOUT ROWID;

-- Who may use the dashboard.
CREATE TABLE IF NOT EXISTS kd_passes (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- link, browser or metrics
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_ready_order ON tasks (priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX IF NOT EXISTS kd_done_order ON tasks (completed_at) WHERE status = 'done';
CREATE INDEX IF NOT EXISTS kd_queue ON tasks (assignee, priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX IF NOT EXISTS kd_ready_age ON tasks (created_at) WHERE status = 'ready';

-- Triggers keep the counts, because they also see what Hermes writes.
CREATE TABLE IF NOT EXISTS kd_counts (
    status TEXT NOT NULL,
    assignee TEXT NOT NULL,
    cards INTEGER NOT NULL,
    PRIMARY KEY (status, assignee)
) WITHOUT ROWID;

DELETE FROM kd_counts;
INSERT INTO kd_counts SELECT status, coalesce(assignee, ''), count(*) FROM tasks GROUP BY 1, 2;

CREATE TRIGGER IF NOT EXISTS kd_count_insert AFTER INSERT ON tasks BEGIN
    INSERT INTO kd_counts VALUES (new.status, coalesce(new.assignee, ''), 1)
    ON CONFLICT (status, assignee) DO UPDATE SET cards = cards + 1;
END;

CREATE TRIGGER IF NOT EXISTS kd_count_update AFTER UPDATE OF status, assignee ON tasks BEGIN
    UPDATE kd_counts SET cards = cards - 1 WHERE status = old.status AND assignee = coalesce(old.assignee, '');
    INSERT INTO kd_counts VALUES (new.status, coalesce(new.assignee, ''), 1)
    ON CONFLICT (status, assignee) DO UPDATE SET cards = cards + 1;
END;

CREATE TRIGGER IF NOT EXISTS kd_count_delete AFTER DELETE ON tasks BEGIN
    UPDATE kd_counts SET cards = cards - 1 WHERE status = old.status AND assignee = coalesce(old.assignee, '');
END;

-- Tells blocks that await review from the rest without reading each one's events: lifecycle.review_request, as an index.
CREATE TABLE IF NOT EXISTS kd_blocks (
    task_id TEXT PRIMARY KEY,
    place INTEGER,               -- the card's rowid, while it is blocked
    asks_review INTEGER NOT NULL -- by its latest `blocked` event
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_blocks_order ON kd_blocks (asks_review, place) WHERE place IS NOT NULL;

-- Hermes's SQLite runs these too, and may be too old for ->> and iif().
CREATE TRIGGER IF NOT EXISTS kd_block_event AFTER INSERT ON task_events WHEN new.kind = 'blocked' BEGIN
    INSERT INTO kd_blocks VALUES (new.task_id, NULL, lower(substr(ltrim(
        CASE WHEN json_valid(new.payload) THEN json_extract(new.payload, '$.reason') END, char(9, 10, 11, 12, 13, 32)
    ), 1, 16)) IS 'review-required:')
    ON CONFLICT (task_id) DO UPDATE SET asks_review = excluded.asks_review;
END;

CREATE TRIGGER IF NOT EXISTS kd_block_insert AFTER INSERT ON tasks WHEN new.status = 'blocked' BEGIN
    INSERT INTO kd_blocks VALUES (new.id, new.rowid, 0) ON CONFLICT (task_id) DO UPDATE SET place = excluded.place;
END;

CREATE TRIGGER IF NOT EXISTS kd_block_update AFTER UPDATE OF status ON tasks
WHEN 'blocked' IN (old.status, new.status) BEGIN
    INSERT INTO kd_blocks VALUES (new.id, CASE new.status WHEN 'blocked' THEN new.rowid END, 0)
    ON CONFLICT (task_id) DO UPDATE SET place = excluded.place;
END;

CREATE TRIGGER IF NOT EXISTS kd_block_delete AFTER DELETE ON tasks BEGIN
    DELETE FROM kd_blocks WHERE task_id = old.id;
END;

DELETE FROM kd_blocks;
INSERT INTO kd_blocks SELECT id, iif(status = 'blocked', rowid, NULL), lower(substr(ltrim((
    SELECT iif(json_valid(payload), payload ->> 'reason', NULL) FROM task_events
    WHERE task_id = tasks.id AND kind = 'blocked' ORDER BY +id DESC LIMIT 1
), char(9, 10, 11, 12, 13, 32)), 1, 16)) IS 'review-required:' AS asks_review
FROM tasks WHERE status = 'blocked' OR asks_review;
