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
CREATE TABLE kd_blocks (
    task_id TEXT PRIMARY KEY,
    place INTEGER,               -- the card's rowid, while it is blocked
    asks_review INTEGER NOT NULL -- by its latest `blocked` event
) WITHOUT ROWID;
INSERT INTO "kd_blocks" VALUES('t_70c8201c',3,1);
INSERT INTO "kd_blocks" VALUES('t_8107a049',2,0);
INSERT INTO "kd_blocks" VALUES('t_97ed921d',6,0);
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
INSERT INTO "kd_cards" VALUES('t_70c8201c',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "kd_cards" VALUES('t_8107a049',0.0,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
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
INSERT INTO "kd_deliveries" VALUES('t_70c8201c','coder','{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete","repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','bd8b43fb0a7dfea411482defd43ab3b10ac09811','grown','null','{"run_id": 5, "outcome": "completed", "artifacts": [], "found": {"commit": "bd8b43fb0a7dfea411482defd43ab3b10ac09811", "branch": "kanban/t_70c8201c", "changed_files": ["app.txt"], "diff_path": "@PLACE@/home/kanban/diffs/t_70c8201c/bd8b43fb0a7d.diff"}}',0,NULL,NULL,'host:30859:cda401e2e2bbecbc3817119169821089',0,0,0,0);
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
INSERT INTO "kd_findings" VALUES(1,'t_70c8201c','bd8b43fb0a7dfea411482defd43ab3b10ac09811','check','passed','kanban-docker','two','540345b5e2bde833',1799063740);
CREATE TABLE kd_grants (
    task_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    PRIMARY KEY (task_id, rule)
) WITHOUT ROWID;
INSERT INTO "kd_grants" VALUES('t_1b52343c','packages.example.com');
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
INSERT INTO "kd_meta" VALUES('clock','{"boot": "050990e8-2ee4-4400-8696-115188b42b7b", "offset": 1799059994.4679456}');
INSERT INTO "kd_meta" VALUES('dispatcher','{"lanes": {"local": ["process", null, null], "coder": ["process", null, null], "remote": ["pull", null, null]}, "outages": {}, "max_running": 8, "stop_grace": 1.0, "config_error": null}');
INSERT INTO "kd_meta" VALUES('format','1');
INSERT INTO "kd_meta" VALUES('instance','{"name": "c28c5dfb56", "path": "@PLACE@/home/kanban.db", "inode": 2796212}');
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
INSERT INTO "kd_runs" VALUES(2,'t_7172d220','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:30859:a3c697f4511040a39d330292292d47b5','@PLACE@/home/kanban/workspaces/t_7172d220',0,NULL,900.0,1.79906463662671232224e+09,0,1,1.79906373716092419625e+09,'30893',NULL,NULL,'{"outcome":"complete","summary":"counted","reason":null,"kind":null,"metadata":{"files":42},"artifacts":[]}',1.79906373841179871553e+09,NULL,NULL,NULL,0,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(3,'t_8107a049','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:30859:554344009a48ae0cf91b9eeb89c33c99','@PLACE@/home/kanban/workspaces/t_8107a049',0,NULL,900.0,1.79906463663130044934e+09,0,1,1.79906373716523981095e+09,'30894',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(4,'t_8107a049','local','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete"}','host:30859:dd10d3768dfaf9fd47abd85461cff10c','@PLACE@/home/kanban/workspaces/t_8107a049',0,NULL,900.0,1.79906463739726471895e+09,0,1,1.79906373752692389485e+09,'30957',NULL,NULL,NULL,NULL,NULL,NULL,NULL,3,'{"seconds": null}',NULL,0,0,0,0);
INSERT INTO "kd_runs" VALUES(5,'t_70c8201c','coder','process',NULL,'{"runtime":"process","command":["sh","-c","exec sh -e \"$KANBAN_BODY\""],"on_success":"complete","repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','host:30859:cda401e2e2bbecbc3817119169821089','@PLACE@/home/kanban/workspaces/t_70c8201c',0,NULL,900.0,1.79906463850888848304e+09,0,1,1.79906373893717217446e+09,'31132',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": null}','bd8b43fb0a7dfea411482defd43ab3b10ac09811',0,0,0,0);
INSERT INTO "kd_runs" VALUES(6,'t_70c8201c','coder','process','check','{"runtime":"process","command":["sh","-c","grep two app.txt"],"on_success":"complete","max_runtime":3600.0,"repo":"@PLACE@/shop","check":["sh","-c","grep two app.txt"],"reviewer":["human"]}','host:30859:3ad8bf5629fa59c18b99909688b85ed6','@PLACE@/home/kanban/dispatcher/runs/6/copy/t_70c8201c',6,3600.0,900.0,1.7990646395949919223e+09,0,1,1.79906373992972278596e+09,'31342',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,'{"seconds": 3600.0}','bd8b43fb0a7dfea411482defd43ab3b10ac09811',0,0,0,0);
INSERT INTO "kd_runs" VALUES(7,'t_46e68977','remote','manual',NULL,'{"runtime":"pull"}','host:31454:cd36875fe7931bae7c16ea65a952399b','@PLACE@/home/kanban/workspaces/t_46e68977',0,NULL,900.0,1.79906464143698835368e+09,1,0,1.7990637414375734329e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"seconds": null}',NULL,0,0,0,0);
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
INSERT INTO "kd_tokens" VALUES('e683d589','remote','6124cebb57e361098785ce1f5e5485355eb1168e9bedb126a2c407f18e741125',NULL,1799063741,NULL);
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
    pr_url TEXT,
    accepted_head TEXT                   -- its delivery's revision while that is accepted; here for the index
) WITHOUT ROWID;
INSERT INTO "kd_work" VALUES('t_70c8201c','@PLACE@/shop','main','kanban/t_70c8201c','cdc32d89e60f670aafd19589eb410440acc8890c','cdc32d89e60f670aafd19589eb410440acc8890c','bd8b43fb0a7dfea411482defd43ab3b10ac09811','bd8b43fb0a7dfea411482defd43ab3b10ac09811','{}','bd8b43fb0a7dfea411482defd43ab3b10ac09811',1,0,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "task_attachments" VALUES(1,'t_7172d220','notes.txt','@PLACE@/home/kanban/attachments/t_7172d220/notes.txt','text/plain',5,'user',1799063735);
CREATE TABLE task_comments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    author TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_comments" VALUES(1,'t_7172d220','user','Zählt für ✓',1799063735);
INSERT INTO "task_comments" VALUES(2,'t_70c8201c','kanban-docker','{
  "commit": "bd8b43fb0a7dfea411482defd43ab3b10ac09811",
  "branch": "kanban/t_70c8201c",
  "changed_files": [
    "app.txt"
  ],
  "diff_path": "@PLACE@/home/kanban/diffs/t_70c8201c/bd8b43fb0a7d.diff",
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
}',1799063740);
CREATE TABLE task_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    run_id INTEGER,
    kind TEXT NOT NULL,
    payload TEXT,
    created_at INTEGER NOT NULL
);
INSERT INTO "task_events" VALUES(1,'t_7172d220',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(2,'t_7172d220',NULL,'attached','{"filename": "notes.txt", "size": 5, "by": "user"}',1799063735);
INSERT INTO "task_events" VALUES(3,'t_7172d220',NULL,'commented','{"author": "user", "len": 11}',1799063735);
INSERT INTO "task_events" VALUES(4,'t_8107a049',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(5,'t_70c8201c',NULL,'created','{"assignee": "coder", "status": "todo", "parents": ["t_7172d220"], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(6,'t_1b52343c',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": "shop"}',1799063735);
INSERT INTO "task_events" VALUES(7,'t_5475dff7',NULL,'created','{"assignee": "local", "status": "todo", "parents": ["t_1b52343c"], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(8,'t_97ed921d',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(9,'t_97ed921d',1,'blocked','{"reason": "which colour?", "kind": null}',1799063735);
INSERT INTO "task_events" VALUES(10,'t_5ed3ef61',NULL,'created','{"assignee": "local", "status": "ready", "parents": [], "tenant": null}',1799063735);
INSERT INTO "task_events" VALUES(11,'t_5ed3ef61',NULL,'archived',NULL,1799063735);
INSERT INTO "task_events" VALUES(12,'t_7172d220',2,'claimed','{"lock": "host:30859:a3c697f4511040a39d330292292d47b5", "expires": 1799064637, "run_id": 2}',1799063736);
INSERT INTO "task_events" VALUES(13,'t_8107a049',3,'claimed','{"lock": "host:30859:554344009a48ae0cf91b9eeb89c33c99", "expires": 1799064637, "run_id": 3}',1799063736);
INSERT INTO "task_events" VALUES(14,'t_8107a049',3,'spawned','{"runtime": "process", "id": "30894"}',1799063737);
INSERT INTO "task_events" VALUES(15,'t_7172d220',2,'spawned','{"runtime": "process", "id": "30893"}',1799063737);
INSERT INTO "task_events" VALUES(16,'t_8107a049',3,'crashed','{"error": "exited with status 3", "failures": 1, "counted": true}',1799063737);
INSERT INTO "task_events" VALUES(17,'t_8107a049',4,'claimed','{"lock": "host:30859:dd10d3768dfaf9fd47abd85461cff10c", "expires": 1799064638, "run_id": 4}',1799063737);
INSERT INTO "task_events" VALUES(18,'t_8107a049',4,'spawned','{"runtime": "process", "id": "30957"}',1799063737);
INSERT INTO "task_events" VALUES(19,'t_8107a049',4,'crashed','{"error": "exited with status 3", "failures": 2, "counted": true}',1799063737);
INSERT INTO "task_events" VALUES(20,'t_8107a049',4,'gave_up','{"reason": "gave up after 2 tries: exited with status 3", "error": "exited with status 3", "failures": 2, "trigger_outcome": "crashed"}',1799063737);
INSERT INTO "task_events" VALUES(21,'t_8107a049',4,'blocked','{"reason": "gave up after 2 tries: exited with status 3"}',1799063737);
INSERT INTO "task_events" VALUES(22,'t_7172d220',2,'completed','{"summary": "counted", "result_len": 0}',1799063738);
INSERT INTO "task_events" VALUES(23,'t_70c8201c',NULL,'promoted',NULL,1799063738);
INSERT INTO "task_events" VALUES(24,'t_70c8201c',5,'claimed','{"lock": "host:30859:cda401e2e2bbecbc3817119169821089", "expires": 1799064639, "run_id": 5}',1799063738);
INSERT INTO "task_events" VALUES(25,'t_70c8201c',5,'spawned','{"runtime": "process", "id": "31132"}',1799063738);
INSERT INTO "task_events" VALUES(26,'t_70c8201c',5,'saved','{"commit": "bd8b43fb0a7dfea411482defd43ab3b10ac09811", "branch": "kanban/t_70c8201c"}',1799063739);
INSERT INTO "task_events" VALUES(27,'t_70c8201c',6,'claimed','{"step": "check", "lane": "coder"}',1799063739);
INSERT INTO "task_events" VALUES(28,'t_70c8201c',6,'spawned','{"runtime": "process", "id": "31342"}',1799063739);
INSERT INTO "task_events" VALUES(29,'t_70c8201c',NULL,'check_passed','{"revision": "bd8b43fb0a7dfea411482defd43ab3b10ac09811"}',1799063740);
INSERT INTO "task_events" VALUES(30,'t_70c8201c',NULL,'commented','{"author": "kanban-docker", "len": 351}',1799063740);
INSERT INTO "task_events" VALUES(31,'t_70c8201c',5,'blocked','{"reason": "review-required: grown", "kind": null}',1799063740);
INSERT INTO "task_events" VALUES(32,'t_46e68977',NULL,'created','{"assignee": "remote", "status": "ready", "parents": [], "tenant": null}',1799063740);
INSERT INTO "task_events" VALUES(33,'t_46e68977',7,'claimed','{"lock": "host:31454:cd36875fe7931bae7c16ea65a952399b", "expires": 1799064642, "run_id": 7}',1799063741);
INSERT INTO "task_events" VALUES(34,'t_46e68977',7,'spawned','{"runtime": "manual", "id": null}',1799063741);
INSERT INTO "task_events" VALUES(35,'t_f464a3cb',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799063741);
INSERT INTO "task_events" VALUES(36,'t_ed55b39f',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799063741);
INSERT INTO "task_events" VALUES(37,'t_210ba6b4',NULL,'created','{"assignee": null, "status": "ready", "parents": [], "tenant": null}',1799063741);
CREATE TABLE task_links (
    parent_id TEXT NOT NULL,
    child_id TEXT NOT NULL,
    PRIMARY KEY (parent_id, child_id)
);
INSERT INTO "task_links" VALUES('t_7172d220','t_70c8201c');
INSERT INTO "task_links" VALUES('t_1b52343c','t_5475dff7');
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
INSERT INTO "task_runs" VALUES(1,'t_97ed921d','local',NULL,'blocked',NULL,NULL,NULL,NULL,NULL,1799063735,1799063735,'blocked','which colour?',NULL,NULL);
INSERT INTO "task_runs" VALUES(2,'t_7172d220','local',NULL,'done',NULL,NULL,NULL,NULL,1799063736,1799063736,1799063738,'completed','counted','{"files": 42}',NULL);
INSERT INTO "task_runs" VALUES(3,'t_8107a049','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799063736,1799063736,1799063737,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(4,'t_8107a049','local',NULL,'crashed',NULL,NULL,NULL,NULL,1799063737,1799063737,1799063737,'crashed',NULL,NULL,'exited with status 3');
INSERT INTO "task_runs" VALUES(5,'t_70c8201c','coder',NULL,'done',NULL,NULL,NULL,NULL,1799063738,1799063738,1799063739,'completed','grown',NULL,NULL);
INSERT INTO "task_runs" VALUES(6,'t_70c8201c','coder','check','passed',NULL,NULL,NULL,3600,1799063739,1799063739,1799063740,'passed','two',NULL,NULL);
INSERT INTO "task_runs" VALUES(7,'t_46e68977','remote',NULL,'running','host:31454:cd36875fe7931bae7c16ea65a952399b',NULL,NULL,NULL,1799063741,1799063741,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "tasks" VALUES('t_7172d220','done','kanban complete --summary counted --metadata ''{"files": 42}''','local','done',0,'user',1799063735,1799063736,1799063738,'scratch','@PLACE@/home/kanban/workspaces/t_7172d220',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799063736,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_8107a049','gave up','exit 3','local','blocked',0,'user',1799063735,1799063736,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_8107a049',NULL,NULL,NULL,NULL,NULL,NULL,NULL,2,NULL,'exited with status 3',NULL,1799063737,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_70c8201c','awaiting review','echo two >> app.txt; echo grown','coder','blocked',0,'user',1799063735,1799063738,NULL,'worktree','@PLACE@/shop','kanban/t_70c8201c',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,1799063739,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_1b52343c','ready','true','remote','ready',5,'user',1799063735,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,'shop',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_5475dff7','todo','true','local','todo',0,'user',1799063735,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_97ed921d','blocked','true','local','blocked',0,'user',1799063735,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_5ed3ef61','archived','true','local','archived',0,'user',1799063735,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_46e68977','running','true','remote','running',0,'user',1799063740,1799063741,NULL,'scratch','@PLACE@/home/kanban/workspaces/t_46e68977',NULL,NULL,'host:31454:cd36875fe7931bae7c16ea65a952399b',1799064642,NULL,NULL,NULL,0,NULL,NULL,NULL,1799063741,7,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_f464a3cb','triage','true',NULL,'triage',0,'user',1799063741,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_ed55b39f','scheduled','true',NULL,'scheduled',0,'user',1799063741,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
INSERT INTO "tasks" VALUES('t_210ba6b4','review','true',NULL,'review',0,'user',1799063741,NULL,NULL,'scratch',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0);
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
CREATE INDEX kd_work_unlanded ON kd_work (task_id)
WHERE landed IS NULL AND head != start AND head = accepted_head;
CREATE INDEX kd_deliveries_due ON kd_deliveries (task_id) WHERE step IS NOT NULL;
CREATE INDEX kd_findings_by_card ON kd_findings (task_id);
CREATE INDEX kd_ready_order ON tasks (priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_done_order ON tasks (completed_at) WHERE status = 'done';
CREATE INDEX kd_queue ON tasks (assignee, priority DESC, created_at) WHERE status = 'ready';
CREATE INDEX kd_ready_age ON tasks (created_at) WHERE status = 'ready';
CREATE INDEX kd_blocks_order ON kd_blocks (asks_review, place) WHERE place IS NOT NULL;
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
CREATE TRIGGER kd_block_event AFTER INSERT ON task_events WHEN new.kind = 'blocked' BEGIN
    INSERT INTO kd_blocks VALUES (new.task_id, NULL, lower(substr(ltrim(
        CASE WHEN json_valid(new.payload) THEN json_extract(new.payload, '$.reason') END, char(9, 10, 11, 12, 13, 32)
    ), 1, 16)) IS 'review-required:')
    ON CONFLICT (task_id) DO UPDATE SET asks_review = excluded.asks_review;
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
