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
    depth INTEGER NOT NULL DEFAULT 0        -- generations of worker-made cards above this one
) WITHOUT ROWID;
INSERT INTO "kd_cards" VALUES('t_8646151b',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "kd_cards" VALUES('t_f2b0b725',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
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
CREATE TABLE kd_deliveries (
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
INSERT INTO "kd_deliveries" VALUES('t_8646151b','coder','{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete","repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','3a8a3d57f07e8195e9f918caa51afc137e2237c0','grown','null','{"run_id": 5, "outcome": "completed", "artifacts": [], "found": {"commit": "3a8a3d57f07e8195e9f918caa51afc137e2237c0", "branch": "kanban/t_8646151b", "changed_files": ["app.txt"], "diff_path": "@PLACE@/home/kanban/diffs/t_8646151b/3a8a3d57f07e.diff"}}',0,NULL,NULL,'host:17575:b1a2ccd00353a0f394a442694f43905f',0,0,0,0);
CREATE TABLE kd_findings (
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
INSERT INTO "kd_findings" VALUES(1,'t_8646151b','3a8a3d57f07e8195e9f918caa51afc137e2237c0','check','passed','kanban-docker','two','540345b5e2bde833',1799062105);
CREATE TABLE kd_grants (
    task_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (task_id, rule)
) WITHOUT ROWID;
INSERT INTO "kd_grants" VALUES('t_461857ba','packages.example.com');
CREATE TABLE kd_hosts (
    run_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    allowed INTEGER NOT NULL,
    PRIMARY KEY (run_id, host, allowed)
) WITHOUT ROWID;
CREATE TABLE kd_lent (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE kd_meta (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL  -- JSON
) WITHOUT ROWID;
INSERT INTO "kd_meta" VALUES('clock','{"boot": "050990e8-2ee4-4400-8696-115188b42b7b", "offset": 1799059994.4679458}');
INSERT INTO "kd_meta" VALUES('dispatcher','{"lanes": {"local": ["process", null, null], "coder": ["process", null, null], "remote": ["pull", null, null]}, "outages": {}, "max_running": 8, "stop_grace": 1.0, "config_error": null}');
INSERT INTO "kd_meta" VALUES('format','1');
INSERT INTO "kd_meta" VALUES('instance','{"name": "0713f72d2c", "path": "@PLACE@/home/kanban.db", "inode": 2165045}');
CREATE TABLE kd_passes (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,  -- link, browser or metrics
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;
CREATE TABLE kd_runs (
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
INSERT INTO "kd_runs" VALUES(2,'t_2a5268e7','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:17575:2f7aa9cf7408fb466ec82269d5fa32d9','@PLACE@/home/kanban/workspaces/t_2a5268e7',0,NULL,900.0,1.79906300317461228374e+09,0,1,1.79906210344031214712e+09,'17692',NULL,NULL,'{"outcome":"complete","summary":"counted","reason":null,"kind":null,"metadata":{"files":42},"artifacts":[]}',1.79906210403625822064e+09,NULL,NULL,NULL,0,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(3,'t_f2b0b725','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:17575:64c9e234ccb19e7b0efe24e5d5daca73','@PLACE@/home/kanban/workspaces/t_f2b0b725',0,NULL,900.0,1.79906300317830634112e+09,0,1,1.7990621034249243736e+09,'17687',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(4,'t_f2b0b725','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:17575:074d21091348d87fc441e4f7efa24677','@PLACE@/home/kanban/workspaces/t_f2b0b725',0,NULL,900.0,1.79906300357229638094e+09,0,1,1.79906210372644901271e+09,'17741',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(5,'t_8646151b','coder','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete","repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','host:17575:b1a2ccd00353a0f394a442694f43905f','@PLACE@/home/kanban/workspaces/t_8646151b',0,NULL,900.0,1.79906300416103863719e+09,0,1,1.79906210451390790941e+09,'17877',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": null}','3a8a3d57f07e8195e9f918caa51afc137e2237c0',0,0,0,0);
INSERT INTO "kd_runs" VALUES(6,'t_8646151b','coder','process','check','{"runtime":"process","command":["sh","-c","grep two app.txt"],"on_success":"complete","max_runtime":3600.0,"repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','host:17575:7f0791c54fb19ee5af220169cb39e840','@PLACE@/home/kanban/dispatcher/runs/6/copy/t_8646151b',6,3600.0,900.0,1.79906300489325213427e+09,0,1,1.79906210507840871805e+09,'18016',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": 3600.0}','3a8a3d57f07e8195e9f918caa51afc137e2237c0',0,0,0,0);
INSERT INTO "kd_runs" VALUES(7,'t_ad1c99d3','remote','manual',NULL,'{"runtime":"pull"}','host:18143:33403c8bf5667186a1ea50a0f543a072','@PLACE@/home/kanban/workspaces/t_ad1c99d3',0,NULL,900.0,1.79906300591863346099e+09,1,0,1.79906210591899943344e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"seconds": null}',NULL,0,0,0,0);
CREATE TABLE kd_spending (
    lane TEXT NOT NULL,
    day TEXT NOT NULL,  -- UTC
    tokens INTEGER NOT NULL,
    PRIMARY KEY (lane, day)
) WITHOUT ROWID;
CREATE TABLE kd_tokens (
    id TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    note TEXT,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) WITHOUT ROWID;
INSERT INTO "kd_tokens" VALUES('4a78566c','remote','528900e1b9573f835adcf5f27bf09024497ac7cd8da32cb5bba79fdfddfd33cc',NULL,1799062105,NULL);
CREATE TABLE kd_work (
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
    pr_url TEXT
) WITHOUT ROWID;
INSERT INTO "kd_work" VALUES('t_8646151b','@PLACE@/shop','main','kanban/t_8646151b','40455a20325d0b61a9ca0ae487d3048590b3c36c','40455a20325d0b61a9ca0ae487d3048590b3c36c','3a8a3d57f07e8195e9f918caa51afc137e2237c0','3a8a3d57f07e8195e9f918caa51afc137e2237c0','{}','3a8a3d57f07e8195e9f918caa51afc137e2237c0',1,0,NULL,NULL,NULL,NULL);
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
INSERT INTO "task_attachments" VALUES(1,'t_2a5268e7','notes.txt','@PLACE@/home/kanban/attachments/t_2a5268e7/notes.txt','text/plain',5,'user',1799062102);
CREATE TABLE task_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_comments" VALUES(1,'t_2a5268e7','user','Zählt für ✓',1799062102);
INSERT INTO "task_comments" VALUES(2,'t_8646151b','kanban-docker','{
  "commit": "3a8a3d57f07e8195e9f918caa51afc137e2237c0",
  "branch": "kanban/t_8646151b",
  "changed_files": [
    "app.txt"
  ],
  "diff_path": "@PLACE@/home/kanban/diffs/t_8646151b/3a8a3d57f07e.diff",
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
}',1799062105);
CREATE TABLE task_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    run_id INTEGER,
    kind TEXT NOT NULL,
    payload TEXT,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_events" VALUES(1,'t_2a5268e7',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(2,'t_2a5268e7',NULL,'attached','{"filename": "notes.txt", "size": 5, "by": "user"}',1799062102);
INSERT INTO "task_events" VALUES(3,'t_2a5268e7',NULL,'commented','{"author": "user", "len": 11}',1799062102);
INSERT INTO "task_events" VALUES(4,'t_f2b0b725',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(5,'t_8646151b',NULL,'created','{"assignee": "coder", "status": "todo", "parents": ["t_2a5268e7"], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(6,'t_461857ba',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": "shop"}',1799062102);
INSERT INTO "task_events" VALUES(7,'t_78bacaca',NULL,'created','{"assignee": "local", "status": "todo", "parents": ["t_461857ba"], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(8,'t_5f1f5d88',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(9,'t_5f1f5d88',1,'blocked','{"reason": "which colour?", "kind": null}',1799062102);
INSERT INTO "task_events" VALUES(10,'t_3b34fa6b',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799062102);
INSERT INTO "task_events" VALUES(11,'t_3b34fa6b',NULL,'archived',NULL,1799062102);
INSERT INTO "task_events" VALUES(12,'t_2a5268e7',2,'claimed','{"lock": "host:17575:2f7aa9cf7408fb466ec82269d5fa32d9", "expires": 1799063004, "run_id": 2}',1799062103);
INSERT INTO "task_events" VALUES(13,'t_f2b0b725',3,'claimed','{"lock": "host:17575:64c9e234ccb19e7b0efe24e5d5daca73", "expires": 1799063004, "run_id": 3}',1799062103);
INSERT INTO "task_events" VALUES(14,'t_f2b0b725',3,'spawned','{"runtime": "process", "id": "17687"}',1799062103);
INSERT INTO "task_events" VALUES(15,'t_2a5268e7',2,'spawned','{"runtime": "process", "id": "17692"}',1799062103);
INSERT INTO "task_events" VALUES(16,'t_f2b0b725',3,'crashed','{"error": "exited with status 3", "failures": 1, "counted": true}',1799062103);
INSERT INTO "task_events" VALUES(17,'t_f2b0b725',4,'claimed','{"lock": "host:17575:074d21091348d87fc441e4f7efa24677", "expires": 1799063004, "run_id": 4}',1799062103);
INSERT INTO "task_events" VALUES(18,'t_f2b0b725',4,'spawned','{"runtime": "process", "id": "17741"}',1799062103);
INSERT INTO "task_events" VALUES(19,'t_f2b0b725',4,'crashed','{"error": "exited with status 3", "failures": 2, "counted": true}',1799062103);
INSERT INTO "task_events" VALUES(20,'t_f2b0b725',4,'gave_up','{"reason": "gave up after 2 tries: exited with status 3", "error": "exited with status 3", "failures": 2, "trigger_outcome": "crashed"}',1799062103);
INSERT INTO "task_events" VALUES(21,'t_f2b0b725',4,'blocked','{"reason": "gave up after 2 tries: exited with status 3"}',1799062103);
INSERT INTO "task_events" VALUES(22,'t_2a5268e7',2,'completed','{"summary": "counted", "result_len": 0}',1799062104);
INSERT INTO "task_events" VALUES(23,'t_8646151b',NULL,'promoted',NULL,1799062104);
INSERT INTO "task_events" VALUES(24,'t_8646151b',5,'claimed','{"lock": "host:17575:b1a2ccd00353a0f394a442694f43905f", "expires": 1799063005, "run_id": 5}',1799062104);
INSERT INTO "task_events" VALUES(25,'t_8646151b',5,'spawned','{"runtime": "process", "id": "17877"}',1799062104);
INSERT INTO "task_events" VALUES(26,'t_8646151b',5,'saved','{"commit": "3a8a3d57f07e8195e9f918caa51afc137e2237c0", "branch": "kanban/t_8646151b"}',1799062104);
INSERT INTO "task_events" VALUES(27,'t_8646151b',6,'claimed','{"step": "check", "lane": "coder"}',1799062104);
INSERT INTO "task_events" VALUES(28,'t_8646151b',6,'spawned','{"runtime": "process", "id": "18016"}',1799062105);
INSERT INTO "task_events" VALUES(29,'t_8646151b',NULL,'check_passed','{"revision": "3a8a3d57f07e8195e9f918caa51afc137e2237c0"}',1799062105);
INSERT INTO "task_events" VALUES(30,'t_8646151b',NULL,'commented','{"author": "kanban-docker", "len": 351}',1799062105);
INSERT INTO "task_events" VALUES(31,'t_8646151b',5,'blocked','{"reason": "review-required: grown", "kind": null}',1799062105);
INSERT INTO "task_events" VALUES(32,'t_ad1c99d3',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": null}',1799062105);
INSERT INTO "task_events" VALUES(33,'t_ad1c99d3',7,'claimed','{"lock": "host:18143:33403c8bf5667186a1ea50a0f543a072", "expires": 1799063006, "run_id": 7}',1799062105);
INSERT INTO "task_events" VALUES(34,'t_ad1c99d3',7,'spawned','{"runtime": "manual", "id": null}',1799062105);
INSERT INTO "task_events" VALUES(35,'t_df2ee9d5',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799062105);
INSERT INTO "task_events" VALUES(36,'t_fb6fabca',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799062105);
INSERT INTO "task_events" VALUES(37,'t_03550464',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799062105);
CREATE TABLE task_links (
    parent_id TEXT NOT NULL,
    child_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);
INSERT INTO "task_links" VALUES('t_2a5268e7','t_8646151b');
INSERT INTO "task_links" VALUES('t_461857ba','t_78bacaca');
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
INSERT INTO "task_runs" VALUES(1,'t_5f1f5d88','local',NULL,'blocked',NULL,NULL,NULL,NULL,NULL,1799062102,1799062102,'blocked','which colour?',NULL,NULL);
INSERT INTO "task_runs" VALUES(2,'t_2a5268e7','local',NULL,'done',NULL,NULL,NULL,NULL,1799062103,1799062103,1799062104,'completed','counted','{"files": 42}',NULL);
INSERT INTO "task_runs" VALUES(3,'t_f2b0b725','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799062103,1799062103,1799062103,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(4,'t_f2b0b725','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799062103,1799062103,1799062103,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(5,'t_8646151b','coder',NULL,'done',NULL,NULL,NULL,NULL,1799062104,1799062104,1799062104,'completed','grown',NULL,NULL);
INSERT INTO "task_runs" VALUES(6,'t_8646151b','coder','check','passed',NULL,NULL,NULL,3600,1799062104,1799062104,1799062105,'passed','two',NULL,NULL);
INSERT INTO "task_runs" VALUES(7,'t_ad1c99d3','remote',NULL,'running','host:18143:33403c8bf5667186a1ea50a0f543a072',NULL,NULL,NULL,1799062105,1799062105,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "tasks" VALUES('t_2a5268e7','done','kanban complete --summary counted --metadata ''{"files": 42}''','local','done',0,'user',1799062102,1799062103,1799062104,'scratch','@PLACE@/home/kanban/workspaces/t_2a5268e7',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799062103,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_f2b0b725','gave up','exit 3','local','blocked',0,'user',1799062102,1799062103,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_f2b0b725',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,NULL,'exited with status 3',NULL,1799062103,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_8646151b','awaiting review','echo two >> app.txt; echo grown','coder','blocked',0,'user',1799062102,1799062104,NULL,'worktree','@PLACE@/shop','kanban/t_8646151b',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799062104,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_461857ba','ready','true','remote','ready',5,'user',1799062102,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,'shop',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_78bacaca','todo','true','local','todo',0,'user',1799062102,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_5f1f5d88','blocked','true','local','blocked',0,'user',1799062102,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_3b34fa6b','archived','true','local','archived',0,'user',1799062102,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_ad1c99d3','running','true','remote','running',0,'user',1799062105,1799062105,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_ad1c99d3',NULL,NULL,'host:18143:33403c8bf5667186a1ea50a0f543a072',1799063006,NULL,NULL,NULL,0,NULL,NULL,NULL,1799062105,7,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_df2ee9d5','triage','true',NULL,'triage',0,'user',1799062105,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_fb6fabca','scheduled','true',NULL,'scheduled',0,'user',1799062105,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_03550464','review','true',NULL,'review',0,'user',1799062105,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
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
CREATE UNIQUE INDEX kd_runs_held ON kd_runs (task_id) WHERE held;
CREATE INDEX kd_work_unlanded ON kd_work (task_id) WHERE landed IS NULL AND head != start;
CREATE INDEX kd_deliveries_due ON kd_deliveries (task_id) WHERE step IS NOT NULL;
CREATE INDEX kd_findings_by_card ON kd_findings (task_id);
CREATE INDEX kd_ready_order ON tasks (priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_done_order ON tasks (completed_at) WHERE status = 'done';
CREATE INDEX kd_queue ON tasks (assignee, priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_ready_age ON tasks (created_at) WHERE status = 'ready';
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('task_events',37);
INSERT INTO "sqlite_sequence" VALUES('task_attachments',1);
INSERT INTO "sqlite_sequence" VALUES('task_comments',2);
INSERT INTO "sqlite_sequence" VALUES('task_runs',7);
COMMIT;
