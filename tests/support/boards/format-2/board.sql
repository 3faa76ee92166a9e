BEGIN TRANSACTION;
CREATE TABLE kanban_notify_subs (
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
CREATE TABLE kd_bases (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    tip TEXT,                            -- where it was when the stages of its cards were last compared with it
    changes INTEGER NOT NULL DEFAULT 0,  -- goes up whenever one of its cards has news
    PRIMARY KEY (repo, name)
) WITHOUT ROWID;
INSERT INTO "kd_bases" VALUES('@PLACE@/shop','main','10d4b4be98b58bedc78c67b456fb8ba2e157d6c9',2);
CREATE TABLE kd_blocks (
    task_id TEXT PRIMARY KEY,
    place INTEGER,                  -- the card's rowid, while it is blocked
    awaits_review INTEGER NOT NULL  -- by the stage of its latest submission
) WITHOUT ROWID;
INSERT INTO "kd_blocks" VALUES('t_066ad518',2,0);
INSERT INTO "kd_blocks" VALUES('t_7023a58a',6,0);
INSERT INTO "kd_blocks" VALUES('t_cd5996e6',3,1);
CREATE TABLE kd_branches (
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
    pushed TEXT,                         -- the commit that `pr` pushed
    pushed_revision TEXT,                -- and the submission's revision that it was made from
    pr_url TEXT
) WITHOUT ROWID;
INSERT INTO "kd_branches" VALUES('t_cd5996e6','@PLACE@/shop','main','kanban/t_cd5996e6','10d4b4be98b58bedc78c67b456fb8ba2e157d6c9','10d4b4be98b58bedc78c67b456fb8ba2e157d6c9','c5aa9b678eee6bfa25f20958517f57e733faeb9b','1fa717cfa222d2cc1226126d0375eba4613db669',1,'{}','c5aa9b678eee6bfa25f20958517f57e733faeb9b',0,'c5aa9b678eee6bfa25f20958517f57e733faeb9b',1,0,NULL,NULL,NULL);
CREATE TABLE kd_calls (
    run_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (run_id, key)
) WITHOUT ROWID;
CREATE TABLE kd_cards (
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
INSERT INTO "kd_cards" VALUES('t_066ad518',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL);
INSERT INTO "kd_cards" VALUES('t_cd5996e6',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL);
CREATE TABLE kd_checks (
    tree TEXT NOT NULL,
    check_key TEXT NOT NULL,
    passed INTEGER NOT NULL,
    output TEXT NOT NULL,                -- of a failure
    PRIMARY KEY (tree, check_key)
) WITHOUT ROWID;
INSERT INTO "kd_checks" VALUES('1fa717cfa222d2cc1226126d0375eba4613db669','bb87e12d6a041bde',1,'');
CREATE TABLE kd_counts (
    status TEXT NOT NULL,
    assignee TEXT NOT NULL,
    cards INTEGER NOT NULL,
    PRIMARY KEY (status, assignee)
) WITHOUT ROWID;
INSERT INTO "kd_counts" VALUES('archived','local',1);
INSERT INTO "kd_counts" VALUES('blocked','coder',1);
INSERT INTO "kd_counts" VALUES('blocked','local',2);
INSERT INTO "kd_counts" VALUES('done','local',1);
INSERT INTO "kd_counts" VALUES('ready','',0);
INSERT INTO "kd_counts" VALUES('ready','coder',0);
INSERT INTO "kd_counts" VALUES('ready','local',0);
INSERT INTO "kd_counts" VALUES('ready','remote',1);
INSERT INTO "kd_counts" VALUES('review','',1);
INSERT INTO "kd_counts" VALUES('running','coder',0);
INSERT INTO "kd_counts" VALUES('running','local',0);
INSERT INTO "kd_counts" VALUES('running','remote',1);
INSERT INTO "kd_counts" VALUES('scheduled','',1);
INSERT INTO "kd_counts" VALUES('todo','coder',0);
INSERT INTO "kd_counts" VALUES('todo','local',1);
INSERT INTO "kd_counts" VALUES('triage','',1);
CREATE TABLE kd_grants (
    task_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (task_id, rule)
) WITHOUT ROWID;
INSERT INTO "kd_grants" VALUES('t_58fdf40d','packages.example.com');
CREATE TABLE kd_hosts (
    run_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    allowed INTEGER NOT NULL,
    PRIMARY KEY (run_id, host, allowed)
) WITHOUT ROWID;
CREATE TABLE kd_judgements (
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
INSERT INTO "kd_judgements" VALUES(1,'t_cd5996e6','c5aa9b678eee6bfa25f20958517f57e733faeb9b','check','passed','kanban-docker','two','bb87e12d6a041bde',1799406336,1);
CREATE TABLE kd_lent (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE kd_line_comments (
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
CREATE TABLE kd_meta (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
INSERT INTO "kd_meta" VALUES('clock','{"boot": "82b8e10c-cea2-4ca3-9374-dff45eeec87c", "offset": 1799405719.293511}');
INSERT INTO "kd_meta" VALUES('dispatcher','{"lanes": {"local": ["process", null, null, null, false, false], "coder": ["process", null, null, null, false, false], "remote": ["pull", null, null, null, false, false]}, "outages": {}, "max_running": 8, "stop_grace": 15.0, "config_error": null, "low_disk": null}');
INSERT INTO "kd_meta" VALUES('format','2');
INSERT INTO "kd_meta" VALUES('root','"@PLACE@/home/kanban"');
INSERT INTO "kd_meta" VALUES('swept','{"after": 31, "waiting": []}');
CREATE TABLE kd_moves (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL
);
INSERT INTO "kd_moves" VALUES(1,'t_02e8b13d','review');
CREATE TABLE kd_runs (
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
INSERT INTO "kd_runs" VALUES(2,'t_e5f09dc0','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:25293:5cd8f8098d899ada25a0872277a138a5','@PLACE@/home/kanban/workspaces/t_e5f09dc0',0,NULL,900.0,1799407235.3699629,0,1,1799406335.5065627,'25308',NULL,NULL,'{"outcome":"complete","summary":"counted","reason":null,"kind":null,"metadata":{"files":42},"artifacts":[],"comments":[]}',1799406336.069551,NULL,NULL,NULL,0,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(3,'t_066ad518','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:25293:ea8747981723881bc79b1b3cc6397c59','@PLACE@/home/kanban/workspaces/t_066ad518',0,NULL,900.0,1799407235.3719134,0,1,1799406335.5094626,'25309',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(4,'t_066ad518','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:25293:1ecbfc6fbdc099b9533e1e5c3e507e1d','@PLACE@/home/kanban/workspaces/t_066ad518',0,NULL,900.0,1799407235.6281703,0,1,1799406335.7734363,'25323',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(5,'t_cd5996e6','coder','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop"}','host:25293:dc08f84a4e8256226805ba67b0827b3a','@PLACE@/home/kanban/workspaces/t_cd5996e6',0,NULL,900.0,1799407236.1534288,0,1,1799406336.3509247,'25376',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": null}','c5aa9b678eee6bfa25f20958517f57e733faeb9b',0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(6,'t_cd5996e6','coder','process','check','{"version": 1, "runtime": "process", "command": ["sh", "-c", "grep two app.txt"], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop", "max_runtime": 3600}','host:25293:25ab5c0d45352168a412eba4cd72d1d4','@PLACE@/home/kanban/dispatcher/runs/6/copy/t_cd5996e6',6,3600.0,900.0,1799407236.63714,0,1,1799406336.7589231,'25514',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": 3600}','c5aa9b678eee6bfa25f20958517f57e733faeb9b',0,0,0,0,NULL,0,0,0.0,'1fa717cfa222d2cc1226126d0375eba4613db669',1);
INSERT INTO "kd_runs" VALUES(7,'t_dfed68f4','remote','manual',NULL,'{"version": 1, "runtime": "pull"}','host:25528:1230bba1ed97eccd2dcb7ed0b4d2adfc','@PLACE@/home/kanban/workspaces/t_dfed68f4',0,NULL,900.0,1799407237.2786338,1,0,1799406337.2794428,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,2);
CREATE TABLE kd_sessions (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- link, browser or metrics
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;
CREATE TABLE kd_spending (
    lane TEXT NOT NULL,
    day TEXT NOT NULL,  -- UTC
    tokens INTEGER NOT NULL,
    tokens_priced INTEGER NOT NULL DEFAULT 0,
    cost REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (lane, day)
) WITHOUT ROWID;
CREATE TABLE kd_stacks (
    parent_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, task_id)
) WITHOUT ROWID;
CREATE TABLE kd_steps (
    task_id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,                  -- check, base, review or land
    lane TEXT NOT NULL,
    spec TEXT,                           -- NULL for a review, which uses its lane as that is when it starts
    revision TEXT NOT NULL,
    tries INTEGER NOT NULL,              -- runs of it that gave no judgement
    run_id INTEGER
) WITHOUT ROWID;
CREATE TABLE kd_submissions (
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
INSERT INTO "kd_submissions" VALUES(1,'t_cd5996e6',1,'awaiting_review',NULL,'coder','{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop"}',5,'grown','null','[]','c5aa9b678eee6bfa25f20958517f57e733faeb9b','1fa717cfa222d2cc1226126d0375eba4613db669','10d4b4be98b58bedc78c67b456fb8ba2e157d6c9','10d4b4be98b58bedc78c67b456fb8ba2e157d6c9',1,'{}',0,0,0,'["human"]','[]',NULL,0,0,0,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE kd_tokens (
    id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    note TEXT,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) WITHOUT ROWID;
INSERT INTO "kd_tokens" VALUES('6cff7989','remote','fe2a185afce14cb89eca3cc1766cfd8d7d9c331befdb110f52837b574e5898a4',NULL,1799406337,NULL);
CREATE TABLE task_attachments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    filename TEXT NOT NULL,
    stored_path TEXT NOT NULL,
    content_type TEXT,
    size INTEGER NOT NULL DEFAULT 0,
    uploaded_by TEXT,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_attachments" VALUES(1,'t_e5f09dc0','notes.txt','@PLACE@/home/kanban/attachments/t_e5f09dc0/notes.txt','text/plain',5,'user',1799406335);
CREATE TABLE task_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_comments" VALUES(1,'t_e5f09dc0','user','Zählt für ✓',1799406335);
INSERT INTO "task_comments" VALUES(2,'t_cd5996e6','kanban-docker','{
  "commit": "c5aa9b678eee6bfa25f20958517f57e733faeb9b",
  "branch": "kanban/t_cd5996e6",
  "diff_path": "@PLACE@/home/kanban/diffs/t_cd5996e6/c5aa9b678eee.diff",
  "changed_files": [
    "app.txt"
  ],
  "tests_run": [
    {
      "command": [
        "sh",
        "-c",
        "grep two app.txt"
      ],
      "passed": true
    }
  ]
}',1799406336);
CREATE TABLE task_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    run_id INTEGER,
    kind TEXT NOT NULL,
    payload TEXT,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_events" VALUES(1,'t_e5f09dc0',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(2,'t_e5f09dc0',NULL,'attached','{"filename": "notes.txt", "size": 5, "by": "user"}',1799406335);
INSERT INTO "task_events" VALUES(3,'t_e5f09dc0',NULL,'commented','{"author": "user", "len": 11}',1799406335);
INSERT INTO "task_events" VALUES(4,'t_066ad518',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(5,'t_cd5996e6',NULL,'created','{"assignee": "coder", "status": "todo", "parents": ["t_e5f09dc0"], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(6,'t_58fdf40d',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": "shop"}',1799406335);
INSERT INTO "task_events" VALUES(7,'t_caba7abb',NULL,'created','{"assignee": "local", "status": "todo", "parents": ["t_58fdf40d"], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(8,'t_7023a58a',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(9,'t_7023a58a',1,'blocked','{"reason": "which colour?", "kind": null}',1799406335);
INSERT INTO "task_events" VALUES(10,'t_abeb6b05',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799406335);
INSERT INTO "task_events" VALUES(11,'t_abeb6b05',NULL,'archived',NULL,1799406335);
INSERT INTO "task_events" VALUES(12,'t_e5f09dc0',2,'claimed','{"lock": "host:25293:5cd8f8098d899ada25a0872277a138a5", "expires": 1799407236, "run_id": 2}',1799406335);
INSERT INTO "task_events" VALUES(13,'t_066ad518',3,'claimed','{"lock": "host:25293:ea8747981723881bc79b1b3cc6397c59", "expires": 1799407236, "run_id": 3}',1799406335);
INSERT INTO "task_events" VALUES(14,'t_e5f09dc0',2,'spawned','{"runtime": "process", "id": "25308"}',1799406335);
INSERT INTO "task_events" VALUES(15,'t_066ad518',3,'spawned','{"runtime": "process", "id": "25309"}',1799406335);
INSERT INTO "task_events" VALUES(16,'t_066ad518',3,'crashed','{"error": "exited with status 3", "failures": 1, "counted": true}',1799406335);
INSERT INTO "task_events" VALUES(17,'t_066ad518',4,'claimed','{"lock": "host:25293:1ecbfc6fbdc099b9533e1e5c3e507e1d", "expires": 1799407236, "run_id": 4}',1799406335);
INSERT INTO "task_events" VALUES(18,'t_066ad518',4,'spawned','{"runtime": "process", "id": "25323"}',1799406335);
INSERT INTO "task_events" VALUES(19,'t_066ad518',4,'crashed','{"error": "exited with status 3", "failures": 2, "counted": true}',1799406335);
INSERT INTO "task_events" VALUES(20,'t_066ad518',4,'gave_up','{"reason": "gave up after 2 tries: exited with status 3", "error": "exited with status 3", "failures": 2, "trigger_outcome": "crashed"}',1799406335);
INSERT INTO "task_events" VALUES(21,'t_066ad518',4,'blocked','{"reason": "gave up after 2 tries: exited with status 3"}',1799406335);
INSERT INTO "task_events" VALUES(22,'t_e5f09dc0',2,'completed','{"summary": "counted", "result_len": 0}',1799406336);
INSERT INTO "task_events" VALUES(23,'t_cd5996e6',NULL,'promoted',NULL,1799406336);
INSERT INTO "task_events" VALUES(24,'t_cd5996e6',5,'claimed','{"lock": "host:25293:dc08f84a4e8256226805ba67b0827b3a", "expires": 1799407237, "run_id": 5}',1799406336);
INSERT INTO "task_events" VALUES(25,'t_cd5996e6',5,'spawned','{"runtime": "process", "id": "25376"}',1799406336);
INSERT INTO "task_events" VALUES(26,'t_cd5996e6',5,'saved','{"commit": "c5aa9b678eee6bfa25f20958517f57e733faeb9b", "branch": "kanban/t_cd5996e6"}',1799406336);
INSERT INTO "task_events" VALUES(27,'t_cd5996e6',6,'claimed','{"step": "check", "lane": "coder"}',1799406336);
INSERT INTO "task_events" VALUES(28,'t_cd5996e6',6,'spawned','{"runtime": "process", "id": "25514"}',1799406336);
INSERT INTO "task_events" VALUES(29,'t_cd5996e6',NULL,'check_passed','{"revision": "c5aa9b678eee6bfa25f20958517f57e733faeb9b"}',1799406336);
INSERT INTO "task_events" VALUES(30,'t_cd5996e6',NULL,'commented','{"author": "kanban-docker", "len": 351}',1799406336);
INSERT INTO "task_events" VALUES(31,'t_cd5996e6',5,'blocked','{"reason": "review-required: grown", "kind": null}',1799406336);
INSERT INTO "task_events" VALUES(32,'t_dfed68f4',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": null}',1799406336);
INSERT INTO "task_events" VALUES(33,'t_dfed68f4',7,'claimed','{"lock": "host:25528:1230bba1ed97eccd2dcb7ed0b4d2adfc", "expires": 1799407238, "run_id": 7}',1799406337);
INSERT INTO "task_events" VALUES(34,'t_dfed68f4',7,'spawned','{"runtime": "manual", "id": null}',1799406337);
INSERT INTO "task_events" VALUES(35,'t_4ad1b026',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799406337);
INSERT INTO "task_events" VALUES(36,'t_18b92bdb',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799406337);
INSERT INTO "task_events" VALUES(37,'t_02e8b13d',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799406337);
CREATE TABLE task_links (
    parent_id TEXT NOT NULL,
    child_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);
INSERT INTO "task_links" VALUES('t_e5f09dc0','t_cd5996e6');
INSERT INTO "task_links" VALUES('t_58fdf40d','t_caba7abb');
CREATE TABLE task_runs (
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
INSERT INTO "task_runs" VALUES(1,'t_7023a58a','local',NULL,'blocked',NULL,NULL,NULL,NULL,NULL,1799406335,1799406335,'blocked','which colour?',NULL,NULL);
INSERT INTO "task_runs" VALUES(2,'t_e5f09dc0','local',NULL,'done',NULL,NULL,NULL,NULL,1799406335,1799406335,1799406336,'completed','counted','{"files": 42}',NULL);
INSERT INTO "task_runs" VALUES(3,'t_066ad518','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799406335,1799406335,1799406335,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(4,'t_066ad518','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799406335,1799406335,1799406335,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(5,'t_cd5996e6','coder',NULL,'done',NULL,NULL,NULL,NULL,1799406336,1799406336,1799406336,'completed','grown',NULL,NULL);
INSERT INTO "task_runs" VALUES(6,'t_cd5996e6','coder','check','passed',NULL,NULL,NULL,3600,1799406336,1799406336,1799406336,'passed','two',NULL,NULL);
INSERT INTO "task_runs" VALUES(7,'t_dfed68f4','remote',NULL,'running','host:25528:1230bba1ed97eccd2dcb7ed0b4d2adfc',NULL,NULL,NULL,1799406337,1799406337,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE tasks (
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
INSERT INTO "tasks" VALUES('t_e5f09dc0','done','kanban complete --summary counted --metadata ''{"files": 42}''','local','done',0,'user',1799406335,1799406335,1799406336,'scratch','@PLACE@/home/kanban/workspaces/t_e5f09dc0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799406335,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_066ad518','gave up','exit 3','local','blocked',0,'user',1799406335,1799406335,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_066ad518',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,NULL,'exited with status 3',NULL,1799406335,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_cd5996e6','awaiting review','echo two >> app.txt; echo grown','coder','blocked',0,'user',1799406335,1799406336,NULL,'worktree','@PLACE@/shop','kanban/t_cd5996e6',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799406336,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_58fdf40d','ready','true','remote','ready',5,'user',1799406335,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,'shop',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_caba7abb','todo','true','local','todo',0,'user',1799406335,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_7023a58a','blocked','true','local','blocked',0,'user',1799406335,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_abeb6b05','archived','true','local','archived',0,'user',1799406335,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_dfed68f4','running','true','remote','running',0,'user',1799406336,1799406337,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_dfed68f4',NULL,NULL,'host:25528:1230bba1ed97eccd2dcb7ed0b4d2adfc',1799407238,NULL,NULL,NULL,0,NULL,NULL,NULL,1799406337,7,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_4ad1b026','triage','true',NULL,'triage',0,'user',1799406337,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_18b92bdb','scheduled','true',NULL,'scheduled',0,'user',1799406337,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_02e8b13d','review','true',NULL,'review',0,'user',1799406337,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
CREATE INDEX idx_tasks_assignee_status ON tasks (assignee, status);
CREATE INDEX idx_tasks_status ON tasks (status);
CREATE INDEX idx_tasks_tenant ON tasks (tenant);
CREATE INDEX idx_tasks_idempotency ON tasks (idempotency_key);
CREATE INDEX idx_tasks_session_id ON tasks (session_id);
CREATE INDEX idx_links_child ON task_links (child_id);
CREATE INDEX idx_links_parent ON task_links (parent_id);
CREATE INDEX idx_comments_task ON task_comments (task_id, created_at);
CREATE INDEX idx_events_task ON task_events (task_id, created_at);
CREATE INDEX idx_events_run ON task_events (run_id, id);
CREATE INDEX idx_runs_task ON task_runs (task_id, started_at);
CREATE INDEX idx_runs_status ON task_runs (status);
CREATE INDEX idx_attachments_task ON task_attachments (task_id, created_at);
CREATE INDEX idx_notify_task ON kanban_notify_subs (task_id);
CREATE INDEX kd_cards_by_maker ON kd_cards (made_by_task) WHERE made_by_task IS NOT NULL;
CREATE INDEX kd_cards_backoff ON kd_cards (not_before) WHERE not_before > 0;
CREATE UNIQUE INDEX kd_runs_active ON kd_runs (task_id) WHERE active;
CREATE UNIQUE INDEX kd_submissions_latest ON kd_submissions (task_id) WHERE is_latest;
CREATE INDEX kd_submissions_by_card ON kd_submissions (task_id);
CREATE INDEX kd_submissions_by_stage ON kd_submissions (stage, has_change) WHERE is_latest;
CREATE INDEX kd_submissions_queued ON kd_submissions (position) WHERE is_latest AND position IS NOT NULL;
CREATE INDEX kd_submissions_on_failing_base ON kd_submissions (failing_base)
WHERE is_latest AND failing_base IS NOT NULL;
CREATE INDEX kd_submissions_landed ON kd_submissions (landed) WHERE is_latest AND landed IS NOT NULL;
CREATE INDEX kd_branches_outside_store ON kd_branches (task_id) WHERE base_commit IS NULL;
CREATE INDEX kd_checks_failed ON kd_checks (tree) WHERE NOT passed;
CREATE INDEX kd_stacks_by_child ON kd_stacks (task_id);
CREATE INDEX kd_moves_by_card ON kd_moves (task_id);
CREATE INDEX kd_judgements_by_card ON kd_judgements (task_id);
CREATE INDEX kd_line_comments_by_card ON kd_line_comments (task_id);
CREATE INDEX kd_ready_order ON tasks (priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_done_order ON tasks (completed_at) WHERE status = 'done';
CREATE INDEX kd_queue ON tasks (assignee, priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_ready_age ON tasks (created_at) WHERE status = 'ready';
CREATE INDEX kd_blocks_order ON kd_blocks (awaits_review, place) WHERE place IS NOT NULL;
CREATE TRIGGER kd_count_insert AFTER INSERT ON tasks BEGIN
    INSERT INTO kd_counts VALUES (new.status, coalesce(new.assignee, ''), 1)
    ON CONFLICT (status, assignee) DO UPDATE SET cards = cards + 1;
END;
CREATE TRIGGER kd_count_update AFTER UPDATE OF status, assignee ON tasks BEGIN
    UPDATE kd_counts SET cards = cards - 1 WHERE status = old.status AND assignee = coalesce(old.assignee, '');
    INSERT INTO kd_counts VALUES (new.status, coalesce(new.assignee, ''), 1)
    ON CONFLICT (status, assignee) DO UPDATE SET cards = cards + 1;
END;
CREATE TRIGGER kd_count_delete AFTER DELETE ON tasks BEGIN
    UPDATE kd_counts SET cards = cards - 1 WHERE status = old.status AND assignee = coalesce(old.assignee, '');
END;
CREATE TRIGGER kd_move_status AFTER UPDATE OF status ON tasks
WHEN old.status != new.status AND (
    new.status = 'review'
    OR EXISTS (SELECT 1 FROM kd_submissions WHERE task_id = new.id)
    OR new.status = 'done' AND EXISTS (SELECT 1 FROM kd_branches WHERE task_id = new.id)
) BEGIN
    INSERT INTO kd_moves (task_id, status) VALUES (new.id, new.status);
END;
CREATE TRIGGER kd_move_request AFTER INSERT ON task_events
WHEN new.kind = 'blocked' AND new.payload LIKE '%review-required:%' BEGIN
    INSERT INTO kd_moves (task_id, status) VALUES (new.task_id, 'blocked');
END;
CREATE TRIGGER kd_block_insert AFTER INSERT ON tasks WHEN new.status = 'blocked' BEGIN
    INSERT INTO kd_blocks VALUES (new.id, new.rowid, 0) ON CONFLICT (task_id) DO UPDATE SET place = excluded.place;
END;
CREATE TRIGGER kd_block_update AFTER UPDATE OF status ON tasks
WHEN 'blocked' IN (old.status, new.status) BEGIN
    INSERT INTO kd_blocks VALUES (new.id, CASE new.status WHEN 'blocked' THEN new.rowid END, 0)
    ON CONFLICT (task_id) DO UPDATE SET place = excluded.place;
END;
CREATE TRIGGER kd_block_delete AFTER DELETE ON tasks BEGIN
    DELETE FROM kd_blocks WHERE task_id = old.id;
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('task_events',37);
INSERT INTO "sqlite_sequence" VALUES('task_attachments',1);
INSERT INTO "sqlite_sequence" VALUES('task_comments',2);
INSERT INTO "sqlite_sequence" VALUES('task_runs',7);
COMMIT;
