PRAGMA application_id = 1282295668;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    profile    TEXT NOT NULL,
    session_id TEXT NOT NULL, -- empty for always
    rule_hash  BLOB NOT NULL,
    label      TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    at         INTEGER NOT NULL
) STRICT;
INSERT INTO "approvals" VALUES(1,'default','',X'C9312EBAB051B5C0C083B2CBE724CD33BBB4319467BB64642169F9E221A076D5','terminal echo approved','telegram 1001',1798291349952);
CREATE TABLE buttons (
    token      TEXT PRIMARY KEY,
    reply      TEXT NOT NULL, -- the token of the reply's first button
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    chat_id    TEXT NOT NULL,
    profile    TEXT NOT NULL,
    plugin     TEXT,
    session_id TEXT,
    used_by    INTEGER,       -- the press that used up the reply's buttons
    created_at INTEGER NOT NULL,
    button     TEXT NOT NULL  -- JSON
) STRICT;
INSERT INTO "buttons" VALUES('3ymn9dxzk4','3ymn9dxzk4','telegram','default','1001','default','keeper','20261226_132229_dc0965df',NULL,1798291350036,'{"label":"News","value":"the news"}');
CREATE TABLE chat_moves (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    old_id   TEXT NOT NULL,
    new_id   TEXT NOT NULL,
    PRIMARY KEY (platform, account, old_id)
) STRICT, WITHOUT ROWID;
CREATE TABLE cursors (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    name     TEXT NOT NULL,
    value    TEXT NOT NULL,
    moved_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE gone_models (
    provider   TEXT NOT NULL,
    model      TEXT NOT NULL,
    count      INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    gone_since INTEGER, -- NULL once it has answered again
    PRIMARY KEY (provider, model)
) STRICT, WITHOUT ROWID;
INSERT INTO "gone_models" VALUES('openai','test-model',1,1798291350163,1798291350163,NULL);
CREATE TABLE inbox (
    id           INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: plugins deduplicate by it
    scope        TEXT NOT NULL,
    platform     TEXT NOT NULL,
    account      TEXT NOT NULL,
    chat_id      TEXT NOT NULL,
    dedupe_key   TEXT NOT NULL,
    message_id   TEXT NOT NULL,
    thread_id    TEXT,
    user_id      TEXT,
    lane         TEXT,
    is_command   INTEGER NOT NULL DEFAULT 0,
    addressed    INTEGER NOT NULL DEFAULT 0,
    internal     INTEGER NOT NULL DEFAULT 0,
    accepted_at  INTEGER NOT NULL,
    crashes      INTEGER NOT NULL DEFAULT 0,
    solo_runs    INTEGER NOT NULL DEFAULT 0,
    side_effects INTEGER NOT NULL DEFAULT 0,
    is_asking    INTEGER NOT NULL DEFAULT 0, -- in a cluster: its turn waits for a person who has been asked
    node         INTEGER, -- in a cluster: the node that is to run it
    outcome      TEXT,    -- NULL while pending
    ended_by     INTEGER, -- the /stop that cancelled it, or the message that it was merged into
    finished_at  INTEGER,
    body         TEXT,    -- JSON, until it is finished
    verdicts     TEXT,    -- JSON, until it is finished
    excerpt      TEXT,    -- only if it passed Auth
    steps        TEXT     -- JSON
) STRICT;
INSERT INTO "inbox" VALUES(1,'gateway','telegram','default','1001','4242:1','1',NULL,'1001','agent:main:telegram:dm:1001',0,1,0,1798291349551,0,0,0,0,NULL,'replied',NULL,1798291349684,NULL,NULL,'before','[{"stage":"ticket","verdict":"taken","at_us":47087,"took_us":16},{"stage":"pre_dispatch","verdict":"passed","at_us":47445,"took_us":85},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":47560,"took_us":59},{"stage":"control","verdict":"passed","at_us":47672,"took_us":17},{"stage":"lane","verdict":"admitted","at_us":47753,"took_us":29754},{"stage":"admission","verdict":"passed","at_us":77562,"took_us":2725},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":77655,"took_us":2590},{"stage":"agent","verdict":"answered","detail":"test-model, 20 + 5 tokens","at_us":80325,"took_us":51244}]');
INSERT INTO "inbox" VALUES(2,'gateway','telegram','default','1001','4242:4','4',NULL,'1001','agent:main:telegram:dm:1001',1,1,0,1798291349722,0,0,0,0,NULL,'command',NULL,1798291349746,NULL,NULL,'/new','[{"stage":"ticket","verdict":"taken","at_us":12088,"took_us":20},{"stage":"pre_dispatch","verdict":"passed","at_us":12479,"took_us":92},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":12581,"took_us":38},{"stage":"control","verdict":"command","detail":"/new","at_us":12639,"took_us":10169}]');
INSERT INTO "inbox" VALUES(3,'gateway','telegram','default','1001','4242:7','7',NULL,'1001','agent:main:telegram:dm:1001',0,1,0,1798291349785,0,0,0,0,NULL,'replied',NULL,1798291349841,NULL,NULL,'Grüße 😀','[{"stage":"ticket","verdict":"taken","at_us":26075,"took_us":20},{"stage":"pre_dispatch","verdict":"passed","at_us":26397,"took_us":83},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":26492,"took_us":40},{"stage":"control","verdict":"passed","at_us":26557,"took_us":13},{"stage":"lane","verdict":"admitted","at_us":26589,"took_us":3204},{"stage":"admission","verdict":"passed","at_us":29902,"took_us":6609},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":29988,"took_us":6471},{"stage":"agent","verdict":"answered","detail":"test-model, 20 + 5 tokens","at_us":36533,"took_us":19205}]');
INSERT INTO "inbox" VALUES(4,'gateway','telegram','default','1001','4242:10','10',NULL,'1001','agent:main:telegram:dm:1001',0,1,0,1798291349889,0,0,1,0,NULL,'replied',NULL,1798291349974,NULL,NULL,'go on','[{"stage":"ticket","verdict":"taken","at_us":2090,"took_us":16},{"stage":"pre_dispatch","verdict":"passed","at_us":2345,"took_us":68},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":2423,"took_us":33},{"stage":"control","verdict":"passed","at_us":2465,"took_us":11},{"stage":"lane","verdict":"admitted","at_us":2485,"took_us":375},{"stage":"admission","verdict":"passed","at_us":2883,"took_us":1518},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":2951,"took_us":1416},{"stage":"agent","verdict":"answered","detail":"test-model, 40 + 10 tokens","at_us":4439,"took_us":79432},{"stage":"tool terminal","verdict":"ok","detail":"echo approved","at_us":15821,"took_us":57971},{"stage":"approval","verdict":"always","at_us":16793,"took_us":45393}]');
INSERT INTO "inbox" VALUES(5,'gateway','telegram','default','1001','4242:13','13',NULL,'1001','agent:main:telegram:dm:1001',1,1,0,1798291349941,0,0,0,0,NULL,'answered',NULL,1798291349945,NULL,NULL,'/approve always','[{"stage":"ticket","verdict":"taken","at_us":3078,"took_us":15},{"stage":"pre_dispatch","verdict":"passed","at_us":3502,"took_us":86},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":3609,"took_us":39},{"stage":"control","verdict":"answered","detail":"approval of #4: always","at_us":3669,"took_us":63}]');
INSERT INTO "inbox" VALUES(6,'gateway','telegram','default','1001','4242:17','17',NULL,'1001','agent:main:telegram:dm:1001',0,1,0,1798291350016,0,0,0,0,NULL,'handled',NULL,1798291350036,NULL,NULL,'menu','[{"stage":"ticket","verdict":"taken","at_us":6066,"took_us":18},{"stage":"pre_dispatch","verdict":"passed","at_us":6359,"took_us":78},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":6447,"took_us":36},{"stage":"control","verdict":"passed","at_us":6493,"took_us":12},{"stage":"lane","verdict":"admitted","at_us":6513,"took_us":386},{"stage":"admission","verdict":"handled","at_us":6925,"took_us":11501},{"stage":"post_gateway_admission","hook":"keeper","verdict":"handled","at_us":7025,"took_us":11310}]');
INSERT INTO "inbox" VALUES(7,'gateway','telegram','default','-100','4242:20','20','42','1001','agent:main:telegram:group:-100:42',0,1,0,1798291350066,0,0,0,0,NULL,'replied',NULL,1798291350084,NULL,NULL,'in a topic','[{"stage":"ticket","verdict":"taken","at_us":2060,"took_us":14},{"stage":"pre_dispatch","verdict":"passed","at_us":2316,"took_us":65},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":2391,"took_us":33},{"stage":"control","verdict":"passed","at_us":2434,"took_us":10},{"stage":"lane","verdict":"admitted","at_us":2452,"took_us":2890},{"stage":"admission","verdict":"passed","at_us":5372,"took_us":3051},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":5502,"took_us":2875},{"stage":"agent","verdict":"answered","detail":"test-model, 20 + 5 tokens","at_us":8451,"took_us":8815}]');
INSERT INTO "inbox" VALUES(8,'gateway','telegram','default','-100','4242:23','23','42','1001','agent:main:telegram:group:-100:42',1,1,0,1798291350114,0,0,0,0,NULL,'command',NULL,1798291350121,NULL,NULL,'/pause here','[{"stage":"ticket","verdict":"taken","at_us":4078,"took_us":16},{"stage":"pre_dispatch","verdict":"passed","at_us":4380,"took_us":88},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":4480,"took_us":38},{"stage":"control","verdict":"command","detail":"/pause","at_us":4527,"took_us":1478}]');
INSERT INTO "inbox" VALUES(9,'gateway','telegram','default','-100','4242:26','26','43','1001','agent:main:telegram:group:-100:43',0,1,0,1798291350139,0,0,0,0,NULL,'failed',NULL,1798291350164,NULL,NULL,'gone','[{"stage":"ticket","verdict":"taken","at_us":5057,"took_us":15},{"stage":"pre_dispatch","verdict":"passed","at_us":5333,"took_us":72},{"stage":"auth","verdict":"allowed","detail":"by admins","at_us":5418,"took_us":37},{"stage":"control","verdict":"passed","at_us":5465,"took_us":12},{"stage":"lane","verdict":"admitted","at_us":5487,"took_us":5783},{"stage":"admission","verdict":"passed","at_us":11335,"took_us":3349},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":11480,"took_us":3157},{"stage":"agent","verdict":"failed","detail":"HTTP 404: no such model","at_us":14718,"took_us":10269}]');
INSERT INTO "inbox" VALUES(10,'gateway','telegram','default','6666','4242:29','29',NULL,'6666','agent:main:telegram:dm:6666',0,1,0,1798291350190,0,0,0,0,NULL,'pairing_offered',NULL,1798291350198,NULL,NULL,NULL,'[{"stage":"ticket","verdict":"taken","at_us":2077,"took_us":15},{"stage":"pre_dispatch","verdict":"passed","at_us":2369,"took_us":2020},{"stage":"auth","verdict":"pairing offered","at_us":4418,"took_us":2745}]');
INSERT INTO "inbox" VALUES(11,'gateway','telegram','default','1002','4242:32','32',NULL,'1002','agent:main:telegram:dm:1002',0,1,0,1798291350254,0,0,0,0,NULL,'replied',NULL,1798291350278,NULL,NULL,'blocked','[{"stage":"ticket","verdict":"taken","at_us":9066,"took_us":19},{"stage":"pre_dispatch","verdict":"passed","at_us":9361,"took_us":79},{"stage":"auth","verdict":"allowed","detail":"by allow_users","at_us":9450,"took_us":38},{"stage":"control","verdict":"passed","at_us":9497,"took_us":10},{"stage":"lane","verdict":"admitted","at_us":9516,"took_us":994},{"stage":"admission","verdict":"passed","at_us":10534,"took_us":2205},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":10594,"took_us":2112},{"stage":"agent","verdict":"answered","detail":"test-model, 20 + 5 tokens","at_us":12756,"took_us":10705}]');
INSERT INTO "inbox" VALUES(12,'gateway','telegram','default','1002','4242:34','34',NULL,'1002','agent:main:telegram:dm:1002',0,1,0,1798291350352,0,0,0,0,NULL,'replied',NULL,1798291350382,NULL,NULL,'unsent','[{"stage":"ticket","verdict":"taken","at_us":9052,"took_us":12},{"stage":"pre_dispatch","verdict":"passed","at_us":9310,"took_us":62},{"stage":"auth","verdict":"allowed","detail":"by allow_users","at_us":9381,"took_us":26},{"stage":"control","verdict":"passed","at_us":9415,"took_us":12},{"stage":"lane","verdict":"admitted","at_us":9435,"took_us":8507},{"stage":"admission","verdict":"passed","at_us":17996,"took_us":1709},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":18120,"took_us":1548},{"stage":"agent","verdict":"answered","detail":"test-model, 20 + 5 tokens","at_us":19723,"took_us":9129}]');
INSERT INTO "inbox" VALUES(13,'gateway','telegram','default','1002','4242:36','36',NULL,'1002','agent:main:telegram:dm:1002',0,1,0,1798291350397,0,0,0,0,NULL,NULL,NULL,NULL,'{"source":{"platform":"telegram","chat_id":"1002","chat_name":"User1002","chat_type":"dm","user_id":"1002","user_name":"User1002","thread_id":null,"chat_topic":null,"message_id":"36"},"text":"unfinished","addressee":"anyone","sent_at":1798291350000}','{"dispatch":null,"admission":"to_agent"}',NULL,'[{"stage":"ticket","verdict":"taken","at_us":6066,"took_us":20},{"stage":"pre_dispatch","verdict":"passed","at_us":6400,"took_us":89},{"stage":"auth","verdict":"allowed","detail":"by allow_users","at_us":6500,"took_us":40},{"stage":"control","verdict":"passed","at_us":6552,"took_us":13},{"stage":"lane","verdict":"admitted","at_us":6573,"took_us":7948},{"stage":"admission","verdict":"passed","at_us":14562,"took_us":1790},{"stage":"post_gateway_admission","hook":"keeper","verdict":"pass","at_us":14654,"took_us":1631},{"stage":"agent","verdict":"under way","at_us":16371,"took_us":0}]');
CREATE TABLE model_failures (
    id         INTEGER PRIMARY KEY,
    at         INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    inbox_id   INTEGER,
    provider   TEXT NOT NULL,
    model      TEXT NOT NULL,
    status     INTEGER,
    reason     TEXT NOT NULL,
    retryable  INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    message    TEXT NOT NULL
) STRICT;
INSERT INTO "model_failures" VALUES(1,1798291350163,'20261226_132230_c8919a40',9,'openai','test-model',404,'model_not_found',0,1,'HTTP 404: no such model');
CREATE TABLE outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    scope       TEXT NOT NULL,
    platform    TEXT NOT NULL,
    account     TEXT NOT NULL,
    chat_id     TEXT NOT NULL,
    thread_id   TEXT,
    kind        TEXT NOT NULL,
    inbox_id    INTEGER,
    state       TEXT NOT NULL DEFAULT 'pending',
    attempts    INTEGER NOT NULL DEFAULT 0,
    unconfirmed INTEGER NOT NULL DEFAULT 0, -- attempts that may have arrived
    queued_at   INTEGER NOT NULL,
    not_before  INTEGER NOT NULL DEFAULT 0,
    settled_at  INTEGER,
    receipt     TEXT,                       -- a pending row that has one is an edit
    error       TEXT,
    draft       INTEGER NOT NULL DEFAULT 0, -- part of an answer that is still streaming
    revision    INTEGER NOT NULL DEFAULT 0, -- counts the changes to a draft
    prompt      TEXT,                       -- the approval or question that it asks
    extras      TEXT,                       -- JSON; this and the next two are emptied once it is sent or dropped
    text        TEXT NOT NULL,              -- kept for an HTTP chat, whose client fetches it
    content     BLOB                        -- a file's
) STRICT;
INSERT INTO "outbox" VALUES(1,'gateway','telegram','default','1001',NULL,'reply',1,'sent',1,0,1798291349684,0,1798291349692,'3',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(2,'gateway','telegram','default','1001',NULL,'reply',2,'sent',1,0,1798291349746,0,1798291349760,'6',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(3,'gateway','telegram','default','1001',NULL,'reply',3,'sent',1,0,1798291349841,0,1798291349855,'9',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(4,'gateway','telegram','default','1001',NULL,'notice',4,'sent',1,0,1798291349908,0,1798291349912,'12',NULL,0,0,'bf570cacf07bb4a637f20a92c508bce7',NULL,'',NULL);
INSERT INTO "outbox" VALUES(5,'gateway','telegram','default','1001',NULL,'notice',4,'sent',1,0,1798291349950,0,1798291349961,'15',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(6,'gateway','telegram','default','1001',NULL,'reply',4,'sent',1,0,1798291349974,0,1798291349983,'16',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(7,'gateway','telegram','default','1001',NULL,'reply',6,'sent',1,0,1798291350036,0,1798291350042,'19',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(8,'gateway','telegram','default','-100','42','reply',7,'sent',1,0,1798291350084,0,1798291350092,'22',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(9,'gateway','telegram','default','-100','42','reply',8,'sent',1,0,1798291350121,0,1798291350130,'25',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(10,'gateway','telegram','default','-100','43','error',9,'sent',1,0,1798291350164,0,1798291350178,'28',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(11,'gateway','telegram','default','6666',NULL,'pairing',10,'sent',1,0,1798291350198,0,1798291350205,'31',NULL,0,0,NULL,NULL,'',NULL);
INSERT INTO "outbox" VALUES(12,'gateway','telegram','default','1002',NULL,'reply',11,'failed',1,0,1798291350278,0,1798291350287,NULL,'Forbidden: bot was blocked by the user',0,0,NULL,NULL,'re: blocked',NULL);
INSERT INTO "outbox" VALUES(13,'gateway','telegram','default','1002',NULL,'reply',12,'pending',0,0,1798291350382,0,NULL,NULL,NULL,0,0,NULL,NULL,'re: unsent',NULL);
CREATE TABLE paired_users (
    platform    TEXT NOT NULL,
    account     TEXT NOT NULL,
    user_id     TEXT NOT NULL,
    user_name   TEXT,
    approved_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, user_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "paired_users" VALUES('telegram','default','6666','User6666',1798291350248);
CREATE TABLE pairing_lockouts (
    platform     TEXT PRIMARY KEY,
    failures     INTEGER NOT NULL,
    locked_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE pairing_requests (
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    user_name  TEXT,
    request_id TEXT NOT NULL,
    inbox_id   INTEGER NOT NULL,
    salt       BLOB NOT NULL,
    hash       BLOB NOT NULL,
    approved   INTEGER NOT NULL DEFAULT 0, -- the row stays, to keep its sender's rate limit
    created_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, user_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "pairing_requests" VALUES('telegram','default','6666','User6666','3d1a9dad42cb52c9',10,X'59081A8FCC887189C71FA35CA25044F4',X'46D4A9EA884B6856FCC8DA22C781E045883E07B1C4A88BFD7CF4CEA1B03C16EB',1,1798291350195);
CREATE TABLE pauses (
    target TEXT PRIMARY KEY, -- a session key, or a scope
    until  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "pauses" VALUES('agent:main:telegram:group:-100:42',253402300799999);
CREATE TABLE plugin_increments (
    inbox_id INTEGER NOT NULL,
    plugin   TEXT NOT NULL,
    key      TEXT NOT NULL,
    result   INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (inbox_id, plugin, key)
) STRICT, WITHOUT ROWID;
INSERT INTO "plugin_increments" VALUES(6,'keeper','count',2,1798291350031);
CREATE TABLE plugin_state (
    plugin     TEXT NOT NULL,
    key        TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    value      TEXT NOT NULL, -- JSON
    PRIMARY KEY (plugin, key)
) STRICT;
INSERT INTO "plugin_state" VALUES('keeper','note',253402300799999,'"a note"');
INSERT INTO "plugin_state" VALUES('keeper','count',253402300799999,'2');
CREATE TABLE running (scope TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO "running" VALUES('gateway');
CREATE TABLE send_keys (key TEXT PRIMARY KEY, expires_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE sessions (
    id            TEXT PRIMARY KEY,
    key           TEXT NOT NULL,
    scope         TEXT NOT NULL,
    profile       TEXT NOT NULL,
    source        TEXT NOT NULL, -- JSON; it holds the route
    started       INTEGER NOT NULL,
    turns         INTEGER NOT NULL DEFAULT 0,
    input_tokens  INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    created_at    INTEGER NOT NULL,
    last_active   INTEGER NOT NULL,
    ended_at      INTEGER,
    end_reason    TEXT,
    summary       TEXT,                       -- stands for the transcript up to and including this entry:
    summarized_to INTEGER NOT NULL DEFAULT 0,
    compressions  INTEGER NOT NULL DEFAULT 0,
    briefing      TEXT,                       -- from session-start hooks
    briefed_at    INTEGER,                    -- 0 after a compaction
    note          TEXT,                       -- for the agent's next turn
    agent_state   TEXT                        -- an external agent's own id for it
) STRICT;
INSERT INTO "sessions" VALUES('20261226_132229_69657913','agent:main:telegram:dm:1001','gateway','default','{"platform":"telegram","chat_id":"1001","chat_name":"User1001","chat_type":"dm","user_id":"1001","user_name":"User1001","thread_id":null,"chat_topic":null,"message_id":"1"}',1,1,20,5,1798291349602,1798291349684,1798291349746,'new_session',NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "sessions" VALUES('20261226_132229_dc0965df','agent:main:telegram:dm:1001','gateway','default','{"platform":"telegram","chat_id":"1001","chat_name":"User1001","chat_type":"dm","user_id":"1001","user_name":"User1001","thread_id":null,"chat_topic":null,"message_id":"7"}',1,2,60,15,1798291349814,1798291350036,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "sessions" VALUES('20261226_132230_2301b664','agent:main:telegram:group:-100:42','gateway','default','{"platform":"telegram","chat_id":"-100","chat_name":"Team","chat_type":"forum","user_id":"1001","user_name":"User1001","thread_id":"42","chat_topic":null,"message_id":"20"}',1,1,20,5,1798291350071,1798291350084,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "sessions" VALUES('20261226_132230_c8919a40','agent:main:telegram:group:-100:43','gateway','default','{"platform":"telegram","chat_id":"-100","chat_name":"Team","chat_type":"forum","user_id":"1001","user_name":"User1001","thread_id":"43","chat_topic":null,"message_id":"26"}',1,0,0,0,1798291350145,1798291350164,NULL,NULL,NULL,0,0,NULL,NULL,'[The last message got no answer: openai did not know the model test-model (404). Tell the user so.]',NULL);
INSERT INTO "sessions" VALUES('20261226_132230_35e6890d','agent:main:telegram:dm:1002','gateway','default','{"platform":"telegram","chat_id":"1002","chat_name":"User1002","chat_type":"dm","user_id":"1002","user_name":"User1002","thread_id":null,"chat_topic":null,"message_id":"32"}',1,2,40,10,1798291350264,1798291350382,NULL,NULL,NULL,0,0,NULL,NULL,NULL,NULL);
CREATE TABLE transcript (
    id         INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    user_id    TEXT, -- whose message it is, or answers: empty for nobody's, and NULL for a plugin's entry
    role       TEXT NOT NULL,
    at         INTEGER NOT NULL,
    content    TEXT NOT NULL
) STRICT;
INSERT INTO "transcript" VALUES(1,'20261226_132229_69657913','1001','user',1798291349684,'before');
INSERT INTO "transcript" VALUES(2,'20261226_132229_69657913','1001','assistant',1798291349684,'re: before');
INSERT INTO "transcript" VALUES(3,'20261226_132229_dc0965df','1001','user',1798291349841,'Grüße 😀');
INSERT INTO "transcript" VALUES(4,'20261226_132229_dc0965df','1001','assistant',1798291349841,'re: Grüße 😀');
INSERT INTO "transcript" VALUES(5,'20261226_132229_dc0965df','1001','user',1798291349974,'go on');
INSERT INTO "transcript" VALUES(6,'20261226_132229_dc0965df','1001','assistant',1798291349974,'re: {"output":"approved\n","exit_code":0,"error":null}');
INSERT INTO "transcript" VALUES(7,'20261226_132230_2301b664','1001','user',1798291350084,'[User1001] in a topic');
INSERT INTO "transcript" VALUES(8,'20261226_132230_2301b664','1001','assistant',1798291350084,'re: [User1001] in a topic');
INSERT INTO "transcript" VALUES(9,'20261226_132230_35e6890d','1002','user',1798291350278,'blocked');
INSERT INTO "transcript" VALUES(10,'20261226_132230_35e6890d','1002','assistant',1798291350278,'re: blocked');
INSERT INTO "transcript" VALUES(11,'20261226_132230_35e6890d','1002','user',1798291350382,'unsent');
INSERT INTO "transcript" VALUES(12,'20261226_132230_35e6890d','1002','assistant',1798291350382,'re: unsent');
CREATE TABLE usage (
    session_id    TEXT NOT NULL, -- empty for a plugin's own questions
    provider      TEXT NOT NULL,
    model         TEXT NOT NULL,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    last_at       INTEGER NOT NULL,
    PRIMARY KEY (session_id, provider, model)
) STRICT, WITHOUT ROWID;
INSERT INTO "usage" VALUES('20261226_132229_69657913','openai','test-model',1,20,5,1798291349683);
INSERT INTO "usage" VALUES('20261226_132229_dc0965df','openai','test-model',3,60,15,1798291349973);
INSERT INTO "usage" VALUES('20261226_132230_2301b664','openai','test-model',1,20,5,1798291350083);
INSERT INTO "usage" VALUES('20261226_132230_35e6890d','openai','test-model',2,40,10,1798291350381);
CREATE UNIQUE INDEX inbox_copies ON inbox (chat_id, platform, account, dedupe_key);
CREATE INDEX inbox_pending ON inbox (scope, id) WHERE outcome IS NULL;
CREATE INDEX inbox_pending_by_lane ON inbox (lane, id) WHERE outcome IS NULL;
CREATE INDEX inbox_by_message ON inbox (message_id);
CREATE INDEX inbox_by_user ON inbox (user_id);
CREATE INDEX inbox_by_chat ON inbox (chat_id);
CREATE INDEX inbox_by_platform ON inbox (platform);
CREATE INDEX inbox_ended_by ON inbox (ended_by) WHERE ended_by IS NOT NULL;
CREATE UNIQUE INDEX sessions_open ON sessions (key) WHERE ended_at IS NULL;
CREATE INDEX sessions_idle ON sessions (scope, profile, last_active) WHERE ended_at IS NULL AND started;
CREATE INDEX transcript_by_session ON transcript (session_id, id);
CREATE UNIQUE INDEX approvals_by_rule ON approvals (rule_hash, profile, session_id);
CREATE INDEX outbox_pending ON outbox (scope, platform, account, chat_id, id) WHERE state = 'pending';
CREATE INDEX outbox_failed ON outbox (id) WHERE state = 'failed';
CREATE INDEX outbox_for_http ON outbox (chat_id) WHERE platform = 'http';
CREATE INDEX outbox_by_message ON outbox (inbox_id) WHERE inbox_id IS NOT NULL;
CREATE INDEX buttons_by_reply ON buttons (reply);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',13);
INSERT INTO "sqlite_sequence" VALUES('outbox',13);
INSERT INTO "sqlite_sequence" VALUES('approvals',1);
COMMIT;
