BEGIN TRANSACTION;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "facts" VALUES('lanes','[{"lane": "gcp", "name": "demo-project", "ok": true, "error": null}]');
INSERT INTO "facts" VALUES('problems','[]');
INSERT INTO "facts" VALUES('swept','{"epoch": 1798197004.1184163, "steady": 11841.61622039, "clock": "fc59f1e3", "every": 0.5}');
CREATE TABLE outbox (
        id INTEGER PRIMARY KEY,
        subject TEXT NOT NULL, -- a lineage
        telegram_id INTEGER,
        raised REAL NOT NULL,
        status TEXT NOT NULL,
        message TEXT NOT NULL
    );
INSERT INTO "outbox" VALUES(1,'gcp:1411877162739762457',NULL,1.79819700361537957193e+09,'pending','{"id":1,"alert":{"kind":"gpu-idle-advisory","loud":false,"time":1798197003.6153796,"workload":{"id":"gcp:1411877162739762457:1798193400","lineage":"gcp:1411877162739762457","lane":"gcp","name":"train-7","place":"GCP us-central1-a","scope":"us-central1-a","stage":"running","owner":null,"labels":{},"gpu_count":2,"gpu_type":"A100","usd_per_hour":7.3468,"price_is_estimate":true,"own_hardware":false,"started":1798193400.352,"deadline":null,"link":"https://console.cloud.google.com/compute/instancesDetail/zones/us-central1-a/instances/train-7?project=demo-project","shares":[],"obstacle":null,"stated_phase":"upload","phase_log":null,"barrier":null,"launcher":null,"sample_every":null,"sampled_by":null,"prometheus":null,"pod":null,"placement":[],"idle_ok":null,"remainder":false,"unlisted_since":null,"provider_id":"1411877162739762457","collective":false},"seconds":1.4679507700002432,"wasted_usd":0.002996,"phase":"upload","cause":"","topic":"idle","since":1798197002.1474285,"repeat":false,"detail":"","lines":[],"link":null,"cards":null,"gpu_hours":null,"evidence":{"cores_busy":0.06,"cores":2.0,"sent":0.0,"received":0.0,"disk":null,"people":0,"gpu_mib":122880.0,"process":"python3"},"waiting":0,"never_worked":false},"chat":null,"status":"pending","settled":null,"telegram_id":null,"error":"Telegram could not be reached: Server disconnected without sending a response..","topic":null,"held_up":false,"sent_to":null,"sent_with":0,"answers":[]}');
CREATE TABLE pasts (lineage TEXT PRIMARY KEY, past TEXT NOT NULL);
CREATE TABLE pins (identity TEXT PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL);
INSERT INTO "pins" VALUES('gcp:1411877162739762457','train-7','ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGIAEPxuTsHPPVwQz5WYU14WPMQsJ554QZgQn93RiFTy
');
CREATE TABLE runs (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, workload TEXT NOT NULL, ended REAL);
INSERT INTO "runs" VALUES(1,'gcp:1411877162739762457:1798193400','{"id":"gcp:1411877162739762457:1798193400","lineage":"gcp:1411877162739762457","lane":"gcp","name":"train-7","place":"GCP us-central1-a","scope":"us-central1-a","stage":"running","owner":null,"labels":{},"gpu_count":2,"gpu_type":"A100","usd_per_hour":7.3468,"price_is_estimate":true,"own_hardware":false,"started":1798193400.352,"deadline":null,"link":"https://console.cloud.google.com/compute/instancesDetail/zones/us-central1-a/instances/train-7?project=demo-project","shares":[],"obstacle":null,"stated_phase":"upload","phase_log":null,"barrier":null,"launcher":null,"sample_every":null,"sampled_by":null,"prometheus":null,"pod":null,"placement":[],"idle_ok":null,"remainder":false,"unlisted_since":null,"provider_id":"1411877162739762457","collective":false}',NULL);
CREATE TABLE samples (
        time INTEGER, -- epoch milliseconds, and first in the key so that rows are only ever appended
        run INTEGER,
        sample BLOB NOT NULL,
        PRIMARY KEY (time, run)
    ) WITHOUT ROWID;
INSERT INTO "samples" VALUES(1798197002147,1,X'924C0597D21FC74048B5C0AD0000003F0002000000000000F000007E04581B00000000F000007E04581B0075706C6F6164');
INSERT INTO "samples" VALUES(1798197002614,1,X'9F2EB84A0E20C74048B5C0AD0000003F0002000000000000F000007E04581B00000000F000007E04581B0075706C6F6164');
INSERT INTO "samples" VALUES(1798197003116,1,X'8AB4AB954E20C74048B5C0AD0000003F0002000000000000F000007E04581B00000000F000007E04581B0075706C6F6164');
INSERT INTO "samples" VALUES(1798197003615,1,X'37DFD47C8E20C74048B5C0AD0000003F0002000000000000F000007E04581B00000000F000007E04581B0075706C6F6164');
INSERT INTO "samples" VALUES(1798197004118,1,X'247752CBCE20C74048B5C0AD0000003F0002000000000000F000007E04581B00000000F000007E04581B0075706C6F6164');
CREATE TABLE snoozes (
        lineage TEXT,
        topic TEXT, -- empty for a snooze. For "On it", this and the next name the episode
        since REAL NOT NULL,
        until REAL NOT NULL,
        who TEXT NOT NULL,
        PRIMARY KEY (lineage, topic)
    );
INSERT INTO "snoozes" VALUES('gcp:1411877162739762457','',0.0,1.79820060440904974934e+09,'root');
CREATE TABLE states (id TEXT PRIMARY KEY, state TEXT NOT NULL, view TEXT NOT NULL);
INSERT INTO "states" VALUES('gcp:1411877162739762457:1798193400','{"status":"idle","reason":"2 of 2 GPUs at or below 5%","gpu_util":[0.0,0.0],"idle_gpus":2,"barrier":null,"evidence":{"cores_busy":0.26,"cores":2.0,"sent":0.0,"received":0.0,"disk":null,"people":0,"gpu_mib":122880.0,"process":"python3"},"cards":["GPU-127.0.1.1-0","GPU-127.0.1.1-1"],"gpu_type":"NVIDIA H100 80GB HBM3","boot":"fc59f1e3","phase":{"stated":"upload","stale":false,"logged":null},"last_seen":{"epoch":1798197004.1177745,"steady":11841.615579899,"clock":"fc59f1e3"},"last_usable":{"epoch":1798197004.1177745,"steady":11841.615579899,"clock":"fc59f1e3"},"from_start":false,"busy_samples":0,"peak_watts":0.0,"episode":{"since":1798197002.1474285,"seconds":1.970346113001142,"usd":0.004021038561943553,"in_doubt":0.0,"samples":5,"util_sum":0.0,"last_busy":null,"advised":true,"escalated":false,"reminders":0,"last_loud":0.0,"owed":false},"told":{"advised":["upload"],"escalated":[]},"unseen":null,"fault":null,"width":null,"hang":null,"loop":{"total":{"since":1798197002.0964227,"seconds":1.970346113001142,"usd":0.004021038561943553,"in_doubt":0.0,"samples":1,"util_sum":0.0,"last_busy":null,"advised":false,"escalated":false,"reminders":0,"last_loud":0.0,"owed":false},"runs":1,"this_run":1.970346113001142,"last_idle":1.970346113001142}}','{"id": "gcp:1411877162739762457:1798193400", "lane": "gcp", "name": "train-7", "provider_id": "1411877162739762457", "owner": null, "state": "idle", "reason": "2 of 2 GPUs at or below 5%", "gpu_count": 2, "gpu_type": "A100", "gpu_util": [0, 0], "phase": "upload", "usd_per_hour": 7.3468, "price_is_estimate": true, "wasted_usd": 0.004, "idle_seconds": 2.0, "gpu_idle_since_epoch": 1798197002, "gpu_idle_advised_phases": ["upload"], "gpu_idle_escalated_phases": [], "ignored": false, "snoozed_until": null, "snoozed_by": null, "place": "GCP us-central1-a", "labels": {}, "started": 1798193400.352, "deadline": null, "link": "https://console.cloud.google.com/compute/instancesDetail/zones/us-central1-a/instances/train-7?project=demo-project"}');
CREATE TABLE totals (
        hour INTEGER, -- since 1970
        run INTEGER,
        held REAL NOT NULL, -- GPU-seconds, like the next three
        idle REAL NOT NULL,
        unobserved REAL NOT NULL,
        unpriced_idle REAL NOT NULL,
        wasted_usd REAL NOT NULL,
        PRIMARY KEY (hour, run)
    ) WITHOUT ROWID;
INSERT INTO "totals" VALUES(499499,1,3.94069222600228385999e+00,3.94069222600228385999e+00,0.0,0.0,4.02103856194355267078e-03);
CREATE TABLE waits (
        hour INTEGER, cluster TEXT, owner TEXT, gpu_seconds REAL NOT NULL, PRIMARY KEY (hour, cluster, owner)
    ) WITHOUT ROWID;
CREATE TABLE workloads (
        id TEXT PRIMARY KEY, lineage TEXT NOT NULL, source TEXT NOT NULL, workload TEXT NOT NULL, limits TEXT NOT NULL
    );
INSERT INTO "workloads" VALUES('gcp:1411877162739762457:1798193400','gcp:1411877162739762457','gcp:demo-project','{"id":"gcp:1411877162739762457:1798193400","lineage":"gcp:1411877162739762457","lane":"gcp","name":"train-7","place":"GCP us-central1-a","scope":"us-central1-a","stage":"running","owner":null,"labels":{},"gpu_count":2,"gpu_type":"A100","usd_per_hour":7.3468,"price_is_estimate":true,"own_hardware":false,"started":1798193400.352,"deadline":null,"link":"https://console.cloud.google.com/compute/instancesDetail/zones/us-central1-a/instances/train-7?project=demo-project","shares":[{"endpoint":{"name":"train-7","host":"127.0.1.1","ssh":{"user":null,"port":null,"key_file":null,"known_hosts":null,"config_file":"/etc/gpu-watchdog/machines/ssh_config","jump":null,"timeout":45.0,"client":"builtin"},"via":null,"routes":[{"address":"127.0.1.1","tunnel":null,"guess":false},{"address":"train-7","tunnel":{"url":"ws://127.0.0.1:38039","project":"demo-project","zone":"us-central1-a","instance":"train-7","interface":"nic0","credentials_file":"/etc/gpu-watchdog/gcp-key.json"},"guess":false}],"identity":"gcp:1411877162739762457","host_keys":[]},"indexes":null,"job":null,"order":"auto","devices":[]}],"obstacle":null,"stated_phase":"upload","phase_log":null,"barrier":null,"launcher":null,"sample_every":null,"sampled_by":null,"prometheus":null,"pod":null,"placement":[],"idle_ok":null,"remainder":false,"unlisted_since":null,"provider_id":"1411877162739762457","collective":false}','{"idle_percent":5.0,"advisory_after":1.0,"escalation_after":3600.0,"backstop_after":7200.0,"remind_after":7200.0,"once_per_phase":false,"gpu_phases":["train","gen","eval","infer","forward","vllm","setup","preflight","merge"],"partial_after":2700.0,"hang_after":1800.0,"loud_gpu_hours":16.0,"unobservable_after":1200.0,"blind_after":600.0,"linger_after":1200.0,"contention_after":900.0,"idle_ok_cap":86400.0,"ignore":false,"usd_per_hour":null,"chat_id":null,"message_thread_id":null,"origins":{"advisory_after":"[policy]","backstop_after":"twice escalation_after"},"warning":null,"rule":null,"may_ring":true}');
CREATE INDEX workloads_by_lineage ON workloads (lineage);
CREATE INDEX outbox_by_subject ON outbox (subject);
CREATE INDEX outbox_by_telegram_id ON outbox (telegram_id);
CREATE INDEX outbox_pending ON outbox (id) WHERE status = 'pending';
COMMIT;
PRAGMA user_version = 1;
