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
INSERT INTO "kd_bases" VALUES('@PLACE@/shop','main','48a58ae8335272f4218e7ee9a77f256b732a5613',2);
CREATE TABLE kd_blocks (
    task_id TEXT PRIMARY KEY,
    place INTEGER,                  -- the card's rowid, while it is blocked
    awaits_review INTEGER NOT NULL  -- by the stage of its latest submission
) WITHOUT ROWID;
INSERT INTO "kd_blocks" VALUES('t_04d894d9',6,0);
INSERT INTO "kd_blocks" VALUES('t_cc9f3dfb',2,0);
INSERT INTO "kd_blocks" VALUES('t_f6fbbe32',3,1);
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
    pushed TEXT,                         -- the commit that `pr` pushed, or last took in
    pushed_revision TEXT,                -- and the submission's revision that it was made from
    pr_url TEXT,
    base_is_remote INTEGER NOT NULL      -- like origin/main, which only a pull request can reach
) WITHOUT ROWID;
INSERT INTO "kd_branches" VALUES('t_f6fbbe32','@PLACE@/shop','main','kanban/t_f6fbbe32','48a58ae8335272f4218e7ee9a77f256b732a5613','48a58ae8335272f4218e7ee9a77f256b732a5613','7da230876897f16dc9de2cb7218ce0d198aac871','1fa717cfa222d2cc1226126d0375eba4613db669',1,'{}','7da230876897f16dc9de2cb7218ce0d198aac871',0,'7da230876897f16dc9de2cb7218ce0d198aac871',1,0,NULL,NULL,NULL,0);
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
INSERT INTO "kd_cards" VALUES('t_cc9f3dfb',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL);
INSERT INTO "kd_cards" VALUES('t_f6fbbe32',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0,0,NULL,NULL);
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
CREATE TABLE kd_edits (
    id INTEGER PRIMARY KEY,
    place INTEGER NOT NULL  -- the card's rowid
);
CREATE TABLE kd_grants (
    task_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (task_id, rule)
) WITHOUT ROWID;
INSERT INTO "kd_grants" VALUES('t_c3f5d898','packages.example.com');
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
INSERT INTO "kd_judgements" VALUES(1,'t_f6fbbe32','7da230876897f16dc9de2cb7218ce0d198aac871','check','passed','kanban-docker','two','bb87e12d6a041bde',1799407630,1);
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
INSERT INTO "kd_meta" VALUES('clock','{"boot": "82b8e10c-cea2-4ca3-9374-dff45eeec87c", "offset": 1799405719.2935112}');
INSERT INTO "kd_meta" VALUES('dispatcher','{"lanes": {"local": ["process", null, null, null, false, false], "coder": ["process", null, null, null, false, false], "remote": ["pull", null, null, null, false, false]}, "outages": {}, "max_running": 8, "stop_grace": 15.0, "config_error": null, "low_disk": null}');
INSERT INTO "kd_meta" VALUES('format','2');
INSERT INTO "kd_meta" VALUES('root','"@PLACE@/home/kanban"');
INSERT INTO "kd_meta" VALUES('swept','{"after": 25, "waiting": []}');
CREATE TABLE kd_moves (
    id INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL
);
INSERT INTO "kd_moves" VALUES(1,'t_79e40a00','review');
CREATE TABLE kd_pull_requests (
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
CREATE TABLE kd_run_counts (
    lane TEXT NOT NULL,
    outcome TEXT NOT NULL,
    runs INTEGER NOT NULL,  -- that have ended
    seconds REAL NOT NULL,
    PRIMARY KEY (lane, outcome)
) WITHOUT ROWID;
INSERT INTO "kd_run_counts" VALUES('coder','completed',1,1.0);
INSERT INTO "kd_run_counts" VALUES('coder','passed',1,1.0);
INSERT INTO "kd_run_counts" VALUES('local','blocked',1,0.0);
INSERT INTO "kd_run_counts" VALUES('local','completed',1,2.0);
INSERT INTO "kd_run_counts" VALUES('local','crashed',2,0.0);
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
INSERT INTO "kd_runs" VALUES(2,'t_0a43fe0b','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:24260:f4d6b582b106fe7681ad3a34ae252e56','@PLACE@/home/kanban/workspaces/t_0a43fe0b',0,NULL,900.0,1799408526.9913847,0,1,1799407627.2426014,'24353',NULL,NULL,'{"outcome":"complete","summary":"counted","reason":null,"kind":null,"metadata":{"files":42},"artifacts":[],"comments":[]}',1799407628.2947905,NULL,NULL,NULL,0,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(3,'t_cc9f3dfb','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:24260:cb40d8a3c1213f19f56b3d74f6a9c362','@PLACE@/home/kanban/workspaces/t_cc9f3dfb',0,NULL,900.0,1799408527.0053206,0,1,1799407627.1244488,'24339',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(4,'t_cc9f3dfb','local','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete"}','host:24260:0f9b99bae901cf9fd7670e0ae839753a','@PLACE@/home/kanban/workspaces/t_cc9f3dfb',0,NULL,900.0,1799408527.2710202,0,1,1799407627.4913976,'24395',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(5,'t_f6fbbe32','coder','process',NULL,'{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop"}','host:24260:09baa625f7188b7babbef344fb95d9d5','@PLACE@/home/kanban/workspaces/t_f6fbbe32',0,NULL,900.0,1799408528.4476001,0,1,1799407628.8024266,'24610',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": null}','7da230876897f16dc9de2cb7218ce0d198aac871',0,0,0,0,NULL,0,0,0.0,NULL,1);
INSERT INTO "kd_runs" VALUES(6,'t_f6fbbe32','coder','process','check','{"version": 1, "runtime": "process", "command": ["sh", "-c", "grep two app.txt"], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop", "max_runtime": 3600}','host:24260:ed78d54b633bf65505cef0ee7d3a0fbf','@PLACE@/home/kanban/dispatcher/runs/6/copy/t_f6fbbe32',6,3600.0,900.0,1799408529.6390395,0,1,1799407629.9682517,'24959',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": 3600}','7da230876897f16dc9de2cb7218ce0d198aac871',0,0,0,0,NULL,0,0,0.0,'1fa717cfa222d2cc1226126d0375eba4613db669',1);
INSERT INTO "kd_runs" VALUES(7,'t_1455bc24','remote','manual',NULL,'{"version": 1, "runtime": "pull"}','host:25054:1fbe3b853af027e5a778cd81f01c94fe','@PLACE@/home/kanban/workspaces/t_1455bc24',0,NULL,900.0,1799408530.8196354,1,0,1799407630.8202453,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"seconds": null}',NULL,0,0,0,0,NULL,0,0,0.0,NULL,2);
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
INSERT INTO "kd_submissions" VALUES(1,'t_f6fbbe32',1,'awaiting_review',NULL,'coder','{"version": 1, "runtime": "process", "command": ["sh", "-c", "exec sh -e \"$KANBAN_BODY\""], "on_success": "complete", "check": ["sh", "-c", "grep two app.txt"], "reviewer": ["human"], "repo": "@PLACE@/shop"}',5,'grown','null','[]','7da230876897f16dc9de2cb7218ce0d198aac871','1fa717cfa222d2cc1226126d0375eba4613db669','48a58ae8335272f4218e7ee9a77f256b732a5613','48a58ae8335272f4218e7ee9a77f256b732a5613',1,'{}',0,0,0,'["human"]','[]',NULL,0,0,0,NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE kd_tokens (
    id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    note TEXT,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) WITHOUT ROWID;
INSERT INTO "kd_tokens" VALUES('85fa9c91','remote','2f66b5ed0301ec34f3629eeb7b91c3bc70b5eda88f3320253f8cf2b7b343736d',NULL,1799407630,NULL);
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
INSERT INTO "task_attachments" VALUES(1,'t_0a43fe0b','notes.txt','@PLACE@/home/kanban/attachments/t_0a43fe0b/notes.txt','text/plain',5,'user',1799407626);
CREATE TABLE task_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_comments" VALUES(1,'t_0a43fe0b','user','Zählt für ✓',1799407626);
INSERT INTO "task_comments" VALUES(2,'t_f6fbbe32','kanban-docker','{
  "commit": "7da230876897f16dc9de2cb7218ce0d198aac871",
  "branch": "kanban/t_f6fbbe32",
  "diff_path": "@PLACE@/home/kanban/diffs/t_f6fbbe32/7da230876897.diff",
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
}',1799407630);
CREATE TABLE task_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    run_id INTEGER,
    kind TEXT NOT NULL,
    payload TEXT,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_events" VALUES(1,'t_0a43fe0b',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(2,'t_0a43fe0b',NULL,'attached','{"filename": "notes.txt", "size": 5, "by": "user"}',1799407626);
INSERT INTO "task_events" VALUES(3,'t_0a43fe0b',NULL,'commented','{"author": "user", "len": 11}',1799407626);
INSERT INTO "task_events" VALUES(4,'t_cc9f3dfb',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(5,'t_f6fbbe32',NULL,'created','{"assignee": "coder", "status": "todo", "parents": ["t_0a43fe0b"], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(6,'t_c3f5d898',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": "shop"}',1799407626);
INSERT INTO "task_events" VALUES(7,'t_33829bc0',NULL,'created','{"assignee": "local", "status": "todo", "parents": ["t_c3f5d898"], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(8,'t_04d894d9',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(9,'t_04d894d9',1,'blocked','{"reason": "which colour?", "kind": null}',1799407626);
INSERT INTO "task_events" VALUES(10,'t_394ac2b8',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799407626);
INSERT INTO "task_events" VALUES(11,'t_394ac2b8',NULL,'archived',NULL,1799407626);
INSERT INTO "task_events" VALUES(12,'t_0a43fe0b',2,'claimed','{"lock": "host:24260:f4d6b582b106fe7681ad3a34ae252e56", "expires": 1799408527, "run_id": 2}',1799407626);
INSERT INTO "task_events" VALUES(13,'t_cc9f3dfb',3,'claimed','{"lock": "host:24260:cb40d8a3c1213f19f56b3d74f6a9c362", "expires": 1799408528, "run_id": 3}',1799407627);
INSERT INTO "task_events" VALUES(14,'t_cc9f3dfb',3,'spawned','{"runtime": "process", "id": "24339"}',1799407627);
INSERT INTO "task_events" VALUES(15,'t_cc9f3dfb',3,'crashed','{"error": "exited with status 3", "failures": 1, "counted": true}',1799407627);
INSERT INTO "task_events" VALUES(16,'t_0a43fe0b',2,'spawned','{"runtime": "process", "id": "24353"}',1799407627);
INSERT INTO "task_events" VALUES(17,'t_cc9f3dfb',4,'claimed','{"lock": "host:24260:0f9b99bae901cf9fd7670e0ae839753a", "expires": 1799408528, "run_id": 4}',1799407627);
INSERT INTO "task_events" VALUES(18,'t_cc9f3dfb',4,'spawned','{"runtime": "process", "id": "24395"}',1799407627);
INSERT INTO "task_events" VALUES(19,'t_cc9f3dfb',4,'crashed','{"error": "exited with status 3", "failures": 2, "counted": true}',1799407627);
INSERT INTO "task_events" VALUES(20,'t_cc9f3dfb',4,'gave_up','{"reason": "gave up after 2 tries: exited with status 3", "error": "exited with status 3", "failures": 2, "trigger_outcome": "crashed"}',1799407627);
INSERT INTO "task_events" VALUES(21,'t_cc9f3dfb',4,'blocked','{"reason": "gave up after 2 tries: exited with status 3"}',1799407627);
INSERT INTO "task_events" VALUES(22,'t_0a43fe0b',2,'completed','{"summary": "counted", "result_len": 0}',1799407628);
INSERT INTO "task_events" VALUES(23,'t_f6fbbe32',NULL,'promoted',NULL,1799407628);
INSERT INTO "task_events" VALUES(24,'t_f6fbbe32',5,'claimed','{"lock": "host:24260:09baa625f7188b7babbef344fb95d9d5", "expires": 1799408529, "run_id": 5}',1799407628);
INSERT INTO "task_events" VALUES(25,'t_f6fbbe32',5,'spawned','{"runtime": "process", "id": "24610"}',1799407628);
INSERT INTO "task_events" VALUES(26,'t_f6fbbe32',5,'saved','{"commit": "7da230876897f16dc9de2cb7218ce0d198aac871", "branch": "kanban/t_f6fbbe32"}',1799407629);
INSERT INTO "task_events" VALUES(27,'t_f6fbbe32',6,'claimed','{"step": "check", "lane": "coder"}',1799407629);
INSERT INTO "task_events" VALUES(28,'t_f6fbbe32',6,'spawned','{"runtime": "process", "id": "24959"}',1799407629);
INSERT INTO "task_events" VALUES(29,'t_f6fbbe32',NULL,'check_passed','{"revision": "7da230876897f16dc9de2cb7218ce0d198aac871"}',1799407630);
INSERT INTO "task_events" VALUES(30,'t_f6fbbe32',NULL,'commented','{"author": "kanban-docker", "len": 351}',1799407630);
INSERT INTO "task_events" VALUES(31,'t_f6fbbe32',5,'blocked','{"reason": "review-required: grown", "kind": null}',1799407630);
INSERT INTO "task_events" VALUES(32,'t_1455bc24',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": null}',1799407630);
INSERT INTO "task_events" VALUES(33,'t_1455bc24',7,'claimed','{"lock": "host:25054:1fbe3b853af027e5a778cd81f01c94fe", "expires": 1799408531, "run_id": 7}',1799407630);
INSERT INTO "task_events" VALUES(34,'t_1455bc24',7,'spawned','{"runtime": "manual", "id": null}',1799407630);
INSERT INTO "task_events" VALUES(35,'t_a66bddef',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799407630);
INSERT INTO "task_events" VALUES(36,'t_5e613761',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799407630);
INSERT INTO "task_events" VALUES(37,'t_79e40a00',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799407630);
CREATE TABLE task_links (
    parent_id TEXT NOT NULL,
    child_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);
INSERT INTO "task_links" VALUES('t_0a43fe0b','t_f6fbbe32');
INSERT INTO "task_links" VALUES('t_c3f5d898','t_33829bc0');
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
INSERT INTO "task_runs" VALUES(1,'t_04d894d9','local',NULL,'blocked',NULL,NULL,NULL,NULL,NULL,1799407626,1799407626,'blocked','which colour?',NULL,NULL);
INSERT INTO "task_runs" VALUES(2,'t_0a43fe0b','local',NULL,'done',NULL,NULL,NULL,NULL,1799407626,1799407626,1799407628,'completed','counted','{"files": 42}',NULL);
INSERT INTO "task_runs" VALUES(3,'t_cc9f3dfb','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799407627,1799407627,1799407627,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(4,'t_cc9f3dfb','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799407627,1799407627,1799407627,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(5,'t_f6fbbe32','coder',NULL,'done',NULL,NULL,NULL,NULL,1799407628,1799407628,1799407629,'completed','grown',NULL,NULL);
INSERT INTO "task_runs" VALUES(6,'t_f6fbbe32','coder','check','passed',NULL,NULL,NULL,3600,1799407629,1799407629,1799407630,'passed','two',NULL,NULL);
INSERT INTO "task_runs" VALUES(7,'t_1455bc24','remote',NULL,'running','host:25054:1fbe3b853af027e5a778cd81f01c94fe',NULL,NULL,NULL,1799407630,1799407630,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "tasks" VALUES('t_0a43fe0b','done','kanban complete --summary counted --metadata ''{"files": 42}''','local','done',0,'user',1799407626,1799407626,1799407628,'scratch','@PLACE@/home/kanban/workspaces/t_0a43fe0b',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799407626,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_cc9f3dfb','gave up','exit 3','local','blocked',0,'user',1799407626,1799407627,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_cc9f3dfb',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,NULL,'exited with status 3',NULL,1799407627,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_f6fbbe32','awaiting review','echo two >> app.txt; echo grown','coder','blocked',0,'user',1799407626,1799407628,NULL,'worktree','@PLACE@/shop','kanban/t_f6fbbe32',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799407629,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_c3f5d898','ready','true','remote','ready',5,'user',1799407626,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,'shop',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_33829bc0','todo','true','local','todo',0,'user',1799407626,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_04d894d9','blocked','true','local','blocked',0,'user',1799407626,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_394ac2b8','archived','true','local','archived',0,'user',1799407626,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_1455bc24','running','true','remote','running',0,'user',1799407630,1799407630,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_1455bc24',NULL,NULL,'host:25054:1fbe3b853af027e5a778cd81f01c94fe',1799408531,NULL,NULL,NULL,0,NULL,NULL,NULL,1799407630,7,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_a66bddef','triage','true',NULL,'triage',0,'user',1799407630,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_5e613761','scheduled','true',NULL,'scheduled',0,'user',1799407630,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_79e40a00','review','true',NULL,'review',0,'user',1799407630,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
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
CREATE INDEX kd_pull_requests_open ON kd_pull_requests (task_id) WHERE state = 'open';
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
CREATE TRIGGER kd_run_count_insert AFTER INSERT ON task_runs WHEN new.ended_at IS NOT NULL BEGIN
    INSERT INTO kd_run_counts
    VALUES (coalesce(new.profile, ''), coalesce(new.outcome, new.status), 1, new.ended_at - new.started_at)
    ON CONFLICT (lane, outcome) DO UPDATE SET runs = runs + 1, seconds = seconds + excluded.seconds;
END;
CREATE TRIGGER kd_run_count_update
AFTER UPDATE OF profile, status, outcome, started_at, ended_at ON task_runs BEGIN
    UPDATE kd_run_counts SET runs = runs - 1, seconds = seconds - (old.ended_at - old.started_at)
    WHERE old.ended_at IS NOT NULL AND lane = coalesce(old.profile, '') AND outcome = coalesce(old.outcome, old.status);
    INSERT INTO kd_run_counts
    SELECT coalesce(new.profile, ''), coalesce(new.outcome, new.status), 1, new.ended_at - new.started_at
    WHERE new.ended_at IS NOT NULL
    ON CONFLICT (lane, outcome) DO UPDATE SET runs = runs + 1, seconds = seconds + excluded.seconds;
END;
CREATE TRIGGER kd_run_count_delete AFTER DELETE ON task_runs WHEN old.ended_at IS NOT NULL BEGIN
    UPDATE kd_run_counts SET runs = runs - 1, seconds = seconds - (old.ended_at - old.started_at)
    WHERE lane = coalesce(old.profile, '') AND outcome = coalesce(old.outcome, old.status);
END;
CREATE TRIGGER kd_edit_update AFTER UPDATE OF title, body ON tasks BEGIN
    INSERT INTO kd_edits (place) VALUES (old.rowid);
END;
CREATE TRIGGER kd_edit_delete AFTER DELETE ON tasks BEGIN
    INSERT INTO kd_edits (place) VALUES (old.rowid);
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
