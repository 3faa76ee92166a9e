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
    depth INTEGER NOT NULL DEFAULT 0,       -- generations of worker-made cards above this one
    open_link INTEGER NOT NULL DEFAULT 0,   -- the rowid of its first link to an open parent, when last looked at
    token_budget INTEGER,                   -- these two replace its lanes'
    cost_budget REAL
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_cards_by_maker ON kd_cards (made_by_task) WHERE made_by_task IS NOT NULL;
CREATE INDEX IF NOT EXISTS kd_cards_backoff ON kd_cards (not_before) WHERE not_before > 0;

CREATE TABLE IF NOT EXISTS kd_runs (
    run_id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    lane TEXT NOT NULL,
    runtime TEXT NOT NULL,
    step TEXT,                        -- as `kind` in kd_steps; NULL for the card's own worker
    spec TEXT NOT NULL,               -- JSON, from lanes/spec.py; later edits to its lane cannot change this run
    lock TEXT NOT NULL,
    workspace TEXT NOT NULL,
    log_offset INTEGER NOT NULL,      -- where this run's output starts in the card's log
    time_limit REAL,
    lease REAL NOT NULL,
    lease_expires REAL NOT NULL,
    active INTEGER NOT NULL DEFAULT 1,  -- a worker may exist, even if someone else has ended the run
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
    writes INTEGER NOT NULL DEFAULT 0,
    fault TEXT,                       -- the kind of its `trouble`; see FaultKind in claims.py
    tokens_cache_writes INTEGER NOT NULL DEFAULT 0,  -- a part of tokens_in
    tokens_priced INTEGER NOT NULL DEFAULT 0,        -- how many of all its tokens `cost` covers
    cost REAL NOT NULL DEFAULT 0,     -- US dollars
    tree TEXT,                        -- what a check ran on
    seen_comment INTEGER NOT NULL DEFAULT 0  -- the newest comment that its worker has been given
);

-- Two workers never share a card.
CREATE UNIQUE INDEX IF NOT EXISTS kd_runs_active ON kd_runs (task_id) WHERE active;

-- Replies to a run's calls, so that a repeated call has no second effect.
CREATE TABLE IF NOT EXISTS kd_calls (
    run_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (run_id, key)
) WITHOUT ROWID;

-- A code card's branch. Its commits are in the board's git store for `repo`.
CREATE TABLE IF NOT EXISTS kd_branches (
    task_id TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    base TEXT NOT NULL,
    name TEXT NOT NULL,
    base_commit TEXT,                    -- the base's commit that it stands on; NULL until its commits are in the store
    start TEXT NOT NULL,                 -- that commit plus its parents' unlanded changes
    head TEXT NOT NULL,                  -- its work, as last saved
    tree TEXT,                           -- head's tree
    has_change INTEGER NOT NULL,         -- start and head have different trees
    parents TEXT NOT NULL,               -- JSON: the cards whose changes `start` holds, each with its head at the time
    tip TEXT,                            -- where we last put or saw the branch; any other tip is someone's edit
    has_edits INTEGER NOT NULL,          -- a person has committed to it
    clone_at TEXT,                       -- the head that the clone was made from or last saved as
    clone_on_host INTEGER NOT NULL,      -- its workers have been host processes, not containers
    unsaved INTEGER NOT NULL,            -- the clone may hold edits that are not in head
    pushed TEXT,                         -- the commit that `pr` pushed, or last took in
    pushed_revision TEXT,                -- and the submission's revision that it was made from
    pr_url TEXT,
    base_is_remote INTEGER NOT NULL      -- like origin/main, which only a pull request can reach
) WITHOUT ROWID;

-- What is remembered of the pull request that kd_branches names.
CREATE TABLE IF NOT EXISTS kd_pull_requests (
    task_id TEXT PRIMARY KEY,
    state TEXT NOT NULL,                 -- open, merged or closed
    remote TEXT,                         -- where its branch is pushed
    base TEXT,                           -- the branch that it is to reach in the end, as the forge names it
    submission_id INTEGER,               -- the round that it shows
    stacked_on TEXT,                     -- the pushed commit of the parent that it stands on
    is_approved INTEGER NOT NULL,        -- when it was last published
    stays_draft INTEGER NOT NULL,        -- even once it is approved
    rounds INTEGER NOT NULL,             -- that it has sent back to the worker
    seen TEXT,                           -- a digest of its status when it was last read in full
    answered TEXT NOT NULL               -- JSON: the reviews, comments and failures that the worker has been given
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_pull_requests_open ON kd_pull_requests (task_id) WHERE state = 'open';

-- Each branch that cards start from and land on.
CREATE TABLE IF NOT EXISTS kd_bases (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    tip TEXT,                            -- where it was when the stages of its cards were last compared with it
    changes INTEGER NOT NULL DEFAULT 0,  -- goes up whenever one of its cards has news
    PRIMARY KEY (repo, name)
) WITHOUT ROWID;

-- One row for each round of a card's work. pipeline/stages.py says how a stage moves.
CREATE TABLE IF NOT EXISTS kd_submissions (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    is_latest INTEGER NOT NULL DEFAULT 1,
    stage TEXT NOT NULL,
    reason TEXT,                         -- why it is at that stage, for people
    lane TEXT NOT NULL,
    spec TEXT NOT NULL,                  -- of the run that handed it in
    run_id INTEGER,
    summary TEXT,
    metadata TEXT,                       -- JSON
    artifacts TEXT NOT NULL,             -- JSON: our copies of the files that came with the verdict
    revision TEXT NOT NULL,              -- a commit, or a fingerprint of a plain folder
    tree TEXT,                           -- this and the next four are as in kd_branches, at the time
    base_commit TEXT,
    start TEXT,
    has_change INTEGER NOT NULL,
    parents TEXT NOT NULL,
    needs_check INTEGER NOT NULL,
    asks_review INTEGER NOT NULL,        -- it needs an approval even if its lane has no reviewer
    is_edited INTEGER NOT NULL,          -- a person changed it, and nobody has judged that yet
    reviewers TEXT NOT NULL,             -- JSON, in order
    approvals TEXT NOT NULL,             -- JSON: pairs of an entry of `reviewers` and who approved for it
    reviewer TEXT,                       -- the lane that is reviewing it
    failed_checks INTEGER NOT NULL,      -- these three carry over from round to round
    failed_landings INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    failing_base TEXT,                   -- the base's commit, if its check fails there too
    hold TEXT,                           -- why its card is blocked, if it was rejected and did not go back
    position INTEGER,                    -- in its landing queue
    message TEXT,                        -- replaces the text of its commit
    landed TEXT,                         -- the commit that brought it to the base
    was_undone INTEGER NOT NULL
);

-- The check or review that is due, or going on, for a card.
CREATE TABLE IF NOT EXISTS kd_steps (
    task_id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,                  -- check, base, review or land
    lane TEXT NOT NULL,
    spec TEXT,                           -- NULL for a review, which uses its lane as that is when it starts
    revision TEXT NOT NULL,
    tries INTEGER NOT NULL,              -- runs of it that gave no judgement
    run_id INTEGER
) WITHOUT ROWID;

-- What each check has said of each tree, and of each commit of a base.
CREATE TABLE IF NOT EXISTS kd_checks (
    tree TEXT NOT NULL,
    check_key TEXT NOT NULL,
    passed INTEGER NOT NULL,
    output TEXT NOT NULL,                -- of a failure
    PRIMARY KEY (tree, check_key)
) WITHOUT ROWID;

-- Cards that start on a parent's work before it is approved. task_links holds the link only while the child must wait.
CREATE TABLE IF NOT EXISTS kd_stacks (
    parent_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, task_id)
) WITHOUT ROWID;

-- Changes of status that the pipeline has yet to hear of. Triggers fill it, so it sees what Hermes does too.
CREATE TABLE IF NOT EXISTS kd_moves (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL
);

CREATE UNIQUE INDEX IF NOT EXISTS kd_submissions_latest ON kd_submissions (task_id) WHERE is_latest;
CREATE INDEX IF NOT EXISTS kd_submissions_by_card ON kd_submissions (task_id);
CREATE INDEX IF NOT EXISTS kd_submissions_by_stage ON kd_submissions (stage, has_change) WHERE is_latest;
CREATE INDEX IF NOT EXISTS kd_submissions_queued ON kd_submissions (position) WHERE is_latest AND position IS NOT NULL;
CREATE INDEX IF NOT EXISTS kd_submissions_on_failing_base ON kd_submissions (failing_base)
WHERE is_latest AND failing_base IS NOT NULL;
CREATE INDEX IF NOT EXISTS kd_submissions_landed ON kd_submissions (landed) WHERE is_latest AND landed IS NOT NULL;
CREATE INDEX IF NOT EXISTS kd_branches_outside_store ON kd_branches (task_id) WHERE base_commit IS NULL;
CREATE INDEX IF NOT EXISTS kd_checks_failed ON kd_checks (tree) WHERE NOT passed;
CREATE INDEX IF NOT EXISTS kd_stacks_by_child ON kd_stacks (task_id);
CREATE INDEX IF NOT EXISTS kd_moves_by_card ON kd_moves (task_id);

-- What checks and reviewers have said, as history.
CREATE TABLE IF NOT EXISTS kd_judgements (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    revision TEXT NOT NULL,
    gate TEXT NOT NULL,
    judgement TEXT NOT NULL,
    author TEXT NOT NULL,
    note TEXT,
    basis TEXT,  -- of a check: a hash of how it was run
    created_at INTEGER NOT NULL,
    submission_id INTEGER
);

CREATE INDEX IF NOT EXISTS kd_judgements_by_card ON kd_judgements (task_id);

-- What reviewers have said about particular lines.
CREATE TABLE IF NOT EXISTS kd_line_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used again, so a stale page cannot delete another comment
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    revision TEXT NOT NULL,  -- the work that was being reviewed
    blob TEXT NOT NULL,  -- the version of the file whose lines these are
    quote TEXT NOT NULL,
    is_sent INTEGER NOT NULL,  -- a verdict has taken it to the card's thread
    created_at INTEGER NOT NULL,
    path TEXT NOT NULL,
    line INTEGER NOT NULL,
    end_line INTEGER NOT NULL,
    side TEXT NOT NULL
);

CREATE INDEX IF NOT EXISTS kd_line_comments_by_card ON kd_line_comments (task_id);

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
    tokens_priced INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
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
CREATE TABLE IF NOT EXISTS kd_sessions (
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

CREATE TABLE IF NOT EXISTS kd_run_counts (
    lane TEXT NOT NULL,
    outcome TEXT NOT NULL,
    runs INTEGER NOT NULL,  -- that have ended
    seconds REAL NOT NULL,
    PRIMARY KEY (lane, outcome)
) WITHOUT ROWID;

DELETE FROM kd_run_counts;
INSERT INTO kd_run_counts SELECT coalesce(profile, ''), coalesce(outcome, status), count(*), total(ended_at - started_at)
FROM task_runs WHERE ended_at IS NOT NULL GROUP BY 1, 2;

CREATE TRIGGER IF NOT EXISTS kd_run_count_insert AFTER INSERT ON task_runs WHEN new.ended_at IS NOT NULL BEGIN
    INSERT INTO kd_run_counts
    VALUES (coalesce(new.profile, ''), coalesce(new.outcome, new.status), 1, new.ended_at - new.started_at)
    ON CONFLICT (lane, outcome) DO UPDATE SET runs = runs + 1, seconds = seconds + excluded.seconds;
END;

CREATE TRIGGER IF NOT EXISTS kd_run_count_update
AFTER UPDATE OF profile, status, outcome, started_at, ended_at ON task_runs BEGIN
    UPDATE kd_run_counts SET runs = runs - 1, seconds = seconds - (old.ended_at - old.started_at)
    WHERE old.ended_at IS NOT NULL AND lane = coalesce(old.profile, '') AND outcome = coalesce(old.outcome, old.status);
    INSERT INTO kd_run_counts
    SELECT coalesce(new.profile, ''), coalesce(new.outcome, new.status), 1, new.ended_at - new.started_at
    WHERE new.ended_at IS NOT NULL
    ON CONFLICT (lane, outcome) DO UPDATE SET runs = runs + 1, seconds = seconds + excluded.seconds;
END;

CREATE TRIGGER IF NOT EXISTS kd_run_count_delete AFTER DELETE ON task_runs WHEN old.ended_at IS NOT NULL BEGIN
    UPDATE kd_run_counts SET runs = runs - 1, seconds = seconds - (old.ended_at - old.started_at)
    WHERE lane = coalesce(old.profile, '') AND outcome = coalesce(old.outcome, old.status);
END;

-- Cards whose text has changed or gone, for board/search.py. It finds new cards by their rowids.
CREATE TABLE IF NOT EXISTS kd_edits (
    id INTEGER PRIMARY KEY,
    place INTEGER NOT NULL  -- the card's rowid
);

CREATE TRIGGER IF NOT EXISTS kd_edit_update AFTER UPDATE OF title, body ON tasks BEGIN
    INSERT INTO kd_edits (place) VALUES (old.rowid);
END;
CREATE TRIGGER IF NOT EXISTS kd_edit_delete AFTER DELETE ON tasks BEGIN
    INSERT INTO kd_edits (place) VALUES (old.rowid);
END;

-- Hermes's SQLite runs these too, and may be too old for ->> and iif().
CREATE TRIGGER IF NOT EXISTS kd_move_status AFTER UPDATE OF status ON tasks
WHEN old.status != new.status AND (
    new.status = 'review'
    OR EXISTS (SELECT 1 FROM kd_submissions WHERE task_id = new.id)
    OR new.status = 'done' AND EXISTS (SELECT 1 FROM kd_branches WHERE task_id = new.id)
) BEGIN
    INSERT INTO kd_moves (task_id, status) VALUES (new.id, new.status);
END;
-- Anyone may ask for a review by blocking a card with this reason.
CREATE TRIGGER IF NOT EXISTS kd_move_request AFTER INSERT ON task_events
WHEN new.kind = 'blocked' AND new.payload LIKE '%review-required:%' BEGIN
    INSERT INTO kd_moves (task_id, status) VALUES (new.task_id, 'blocked');
END;
-- What happened before the triggers were there.
INSERT INTO kd_moves (task_id, status) SELECT id, status FROM tasks
WHERE (
    status = 'review'
    OR status = 'blocked' AND EXISTS (
        SELECT 1 FROM task_events WHERE task_id = tasks.id AND kind = 'blocked' AND payload LIKE '%review-required:%'
    )
    OR status = 'done' AND EXISTS (SELECT 1 FROM kd_branches WHERE task_id = tasks.id)
) AND NOT EXISTS (
    SELECT 1 FROM kd_submissions WHERE task_id = tasks.id AND is_latest AND stage NOT IN ('rejected', 'superseded')
);

-- An index of blocked cards, which parts those that await review from the rest.
CREATE TABLE IF NOT EXISTS kd_blocks (
    task_id TEXT PRIMARY KEY,
    place INTEGER,                  -- the card's rowid, while it is blocked
    awaits_review INTEGER NOT NULL  -- by the stage of its latest submission
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS kd_blocks_order ON kd_blocks (awaits_review, place) WHERE place IS NOT NULL;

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
INSERT INTO kd_blocks SELECT tasks.id, iif(status = 'blocked', tasks.rowid, NULL), stage IS 'awaiting_review'
FROM tasks LEFT JOIN kd_submissions ON task_id = tasks.id AND is_latest
WHERE status = 'blocked' OR stage = 'awaiting_review';
