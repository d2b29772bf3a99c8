//! Unity Catalog, against a double that has what a Databricks workspace has and the open servers lack.

mod bucket;
mod double;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use self::double::{Cloud, Loss, SECRET, Workspace};
use crate::fixture::{Fixture, Outcome, finish};
use crate::web::{Reply, Request, Server};

const COPY: &str = "COPY INTO s.t (n) FROM '/Volumes/c/s/v' FILEFORMAT = CSV";

struct Setup {
    fixture: Fixture,
    server: Server<Workspace>,
    worker: Option<String>,
}

impl Setup {
    /// A shell that signs in with OAuth, and an empty table.
    fn new(cloud: Cloud) -> Self {
        let fixture = Fixture::new();
        let server = Server::start(Workspace::default(), Workspace::answer);
        server.state().cloud = cloud;
        let setup = Self { fixture, server, worker: None };
        setup.csv("CREATE TABLE s.t (n INT, more ARRAY<INT>) CLUSTER BY (n) TBLPROPERTIES ('delta.feature.catalogManaged' = 'supported', 'delta.checkpointInterval' = 2) USING delta");
        setup
    }

    fn deliver(&self, n: u32) {
        self.server.state().bucket.0.insert(format!("volume/{n}.csv"), n.to_string().into());
    }

    fn run(&self, script: &str) -> Outcome {
        let url = &self.server.url;
        let store = format!("{}/store", self.server.url);
        let catalog = [
            ("", "io.unitycatalog.spark.UCSingleCatalog"),
            (".uri", url),
            (".auth.type", "oauth"),
            (".auth.oauth.uri", &format!("{url}/oidc/v1/token")),
        ];
        let client = [(".auth.oauth.clientId", "client"), (".auth.oauth.clientSecret", "hush-client")];
        let mut command = self.fixture.command(&["--format=csv", "--conf=spark.sql.defaultCatalog=c", "-c", script]);
        command.args(self.worker.iter().map(|address| format!("--workers={address}")));
        command
            .args(catalog.iter().chain(&client).map(|(key, value)| format!("--conf=spark.sql.catalog.c{key}={value}")));
        command.args(
            ["fs.s3a.endpoint", "fs.gs.storage.root.url", "fs.azure.endpoint.account"]
                .map(|key| format!("--conf={key}={store}")),
        );
        let outcome = finish(command.env("AWS_EC2_METADATA_DISABLED", "true").env("RUST_LOG", "trace"));
        assert!(
            !outcome.stdout.contains(SECRET) && !outcome.stderr.contains(SECRET),
            "{}{}",
            outcome.stdout,
            outcome.stderr
        );
        outcome
    }

    /// The last line of the results.
    fn csv(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        outcome.stdout.lines().last().unwrap_or_default().to_owned()
    }

    fn error(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!(outcome.code, Some(1), "{}", outcome.stdout);
        outcome.stderr
    }

    fn requests_to(&self, end: &str) -> usize {
        self.server.state().requests.iter().filter(|request| request.path.ends_with(end)).count()
    }
}

#[test]
fn a_worker_gets_new_credentials_while_its_share_lasts() {
    let mut setup = Setup::new(Cloud::Aws);
    let mut command = setup.fixture.command(&["worker", "--listen=127.0.0.1:0"]);
    let mut worker = command.env("AWS_EC2_METADATA_DISABLED", "true").spawn().unwrap();
    let mut messages = BufReader::new(worker.stderr.take().unwrap()).lines().map(Result::unwrap);
    setup.worker = messages.next().and_then(|line| Some(line.strip_prefix("Listening on ")?.to_owned()));
    (0..25).for_each(|n| setup.deliver(n));
    setup.server.state().key_life = Some(Duration::from_secs(6));
    let outcome = setup.run(&format!("SET inlet.read.concurrentFiles = 1; {COPY}; SELECT sum(n) FROM s.t"));
    worker.kill().and_then(|()| worker.wait()).unwrap();
    assert!(setup.worker.is_some() && outcome.stdout.ends_with("\n300\n"), "{}", outcome.stderr);
    assert!(messages.all(|line| !line.contains(SECRET)));
}

#[test]
fn credentials_of_each_cloud_are_renewed_when_they_expire_during_a_load() {
    for cloud in [Cloud::Aws, Cloud::AzureSas, Cloud::AzureBearer, Cloud::Google] {
        let setup = Setup::new(cloud);
        setup.deliver(7);
        setup.server.state().is_slow = true;
        assert_eq!(setup.csv(COPY), "1,1,0,1,0,0", "{cloud:?}");
        // One for each of the two runs, and one in place of that which expired.
        assert_eq!(setup.requests_to("/token"), 3);
        setup.server.state().is_slow = false;
        assert_eq!(setup.csv(COPY), "0,0,0,0,1,0");

        setup.server.state().requests.clear();
        let labels =
            "SELECT concat_ws(' ', n, m.mime_type, m.user_metadata IS NULL, m.system_metadata IS NULL, m.tags IS NULL)
                      FROM s.t, (SELECT _object_metadata m FROM csv.`/Volumes/c/s/v`)";
        assert_eq!(setup.csv(labels), "7 text/csv true true true");
        assert!(
            setup
                .server
                .state()
                .requests
                .iter()
                .filter_map(|request| request.query.get("operation"))
                .all(|operation| operation == "READ")
        );
    }
}

#[test]
fn a_reply_past_the_limit_is_refused() {
    let error = Setup::new(Cloud::Aws).error("SET spark.sql.catalog.c.maxReplyBytes = 20; SELECT * FROM s.t");
    assert!(
        error.contains("past the limit of 20 bytes, which the setting spark.sql.catalog.c.maxReplyBytes raises"),
        "{error}"
    );
}

#[test]
fn rows_land_once_when_the_outcome_of_a_commit_is_not_heard() {
    let setup = Setup::new(Cloud::Aws);
    for (n, loss) in (1..).zip([
        Loss::Request,
        Loss::Reply,
        Loss::ReplyUntilResent(200),
        Loss::ReplyUntilResent(409),
        Loss::ReplyThenPublished,
    ]) {
        setup.deliver(n);
        for write in [COPY, "INSERT INTO s.t (n) VALUES (100)"] {
            setup.server.state().loss = Some(loss);
            setup.csv(write);
            assert_eq!(setup.server.state().loss, None);
        }
        assert_eq!(
            setup.csv("SELECT count(*), (SELECT max(version) FROM (DESCRIBE HISTORY s.t)) FROM s.t"),
            format!("{0},{0}", 2 * n),
            "{loss:?}"
        );
    }
    assert!(setup.server.state().bucket.0.keys().any(|key| key.contains(".checkpoint.")));
}

#[test]
fn a_commit_is_published_though_the_store_first_answers_with_a_conflict() {
    let setup = Setup::new(Cloud::Aws);
    let conflict = Reply::new(409, "<Error><Code>ConditionalRequestConflict</Code></Error>");
    setup.server.state().spoilers.push(("00000000000000000001.json", conflict));
    setup.csv("INSERT INTO s.t (n) VALUES (1)");
    assert!(setup.server.state().spoilers.is_empty());
    assert_eq!(setup.csv("SELECT sum(n) FROM s.t"), "1");
}

#[test]
fn a_commit_that_is_not_heard_of_keeps_its_files_if_the_table_is_out_of_sight() {
    let setup = Setup::new(Cloud::Aws);
    setup.server.state().loss = Some(Loss::ReplyThenRenamed);
    assert!(setup.error("INSERT INTO s.t (n) VALUES (1)").contains("COMMIT_STATE_UNKNOWN"));
    assert_eq!(setup.csv("SELECT sum(n) FROM s.t"), "1");
}

#[test]
fn the_catalog_is_told_of_row_ids() {
    let setup = Setup::new(Cloud::Aws);
    setup.csv("INSERT INTO s.t (n) VALUES (1), (2), (3)");
    let requests: Vec<_> = setup.server.state().requests.iter().map(Request::json).collect();
    let created = requests.iter().find(|body| body["table-type"] == "MANAGED").unwrap();
    assert!(created["properties"]["delta.rowTracking.materializedRowIdColumnName"].is_string());
    assert_eq!(created["properties"]["delta.columnMapping.maxColumnId"], "2");
    let commit = requests.iter().find(|body| body["updates"][0]["action"] == "add-commit").unwrap();
    let domains = json!({ "delta.rowTracking": { "rowIdHighWaterMark": 2 } });
    assert_eq!(commit["updates"][1], json!({ "action": "set-domain-metadata", "updates": domains }));
}

#[test]
fn a_full_backlog_is_published_and_unpublished_commits_are_read() {
    let setup = Setup::new(Cloud::Aws);
    setup.server.state().spoilers.push(("00000000000000000001.json", Reply::new(400, "")));
    assert!(setup.run("INSERT INTO s.t (n) VALUES (1)").stderr.contains("UPKEEP_FAILED"));
    assert_eq!(setup.csv("SELECT sum(n) FROM s.t"), "1");
    setup.server.state().ignores_reports = 3;
    assert_eq!(
        setup.csv(&format!(
            "{}DELETE FROM s.t WHERE n = 1; SELECT sum(n) FROM s.t",
            "INSERT INTO s.t (n) VALUES (2), (1);".repeat(4)
        )),
        "8"
    );
}

#[test]
fn listing_goes_past_empty_pages_and_busy_replies() {
    let setup = Setup::new(Cloud::Aws);
    setup.server.state().requests.clear();
    assert_eq!((setup.csv("SELECT 1"), setup.requests_to("")), ("1".to_owned(), 0));
    setup.server.state().spoilers.extend([429, 503, 0].map(|status| ("/schemas", Reply::new(status, ""))));
    assert_eq!(setup.run("SHOW SCHEMAS").stdout, "databaseName\nr\ns\n");
    assert_eq!(setup.requests_to("/schemas"), 6);
}

#[test]
fn refusals_say_what_is_missing() {
    let setup = Setup::new(Cloud::Aws);
    let insert = "INSERT INTO s.t (n) VALUES (1)";
    let refused = |end, status, message: &str, script: &str| {
        setup
            .server
            .state()
            .spoilers
            .push((end, Reply::new(status, json!({ "error_code": "REFUSED", "message": message }))));
        setup.error(script)
    };
    assert!(
        refused("/credentials", 403, "no", "SELECT * FROM s.t")
            .contains("SELECT, EXTERNAL USE SCHEMA, and external data access")
    );
    assert!(refused("/credentials", 403, "no", insert).contains("MODIFY"));
    assert!(refused("/staging-tables", 403, "no", "CREATE TABLE s.u (n INT)").contains("CREATE TABLE"));
    assert!(
        refused("/temporary-path-credentials", 403, "no", "CREATE TABLE s.u (n INT) LOCATION 's3://b/u'")
            .contains("EXTERNAL USE LOCATION")
    );
    assert!(refused("/credentials", 400, "The User-Agent is insufficient", insert).contains("`userAgent`"));
    assert!(setup.error("SELECT * FROM s.absent").contains("no permission"));
    setup.csv(&format!("SET spark.sql.catalog.c.userAgent = approved/1; {insert}"));
    assert_eq!(
        setup
            .server
            .state()
            .requests
            .iter()
            .rfind(|request| request.path.contains("/api/"))
            .unwrap()
            .header("user-agent"),
        "approved/1"
    );
    setup.server.state().is_uniform = true;
    assert!(setup.error(insert).contains("UniForm"));
    assert_eq!(setup.csv("SELECT count(*) FROM s.t"), "1");
}

#[test]
fn tags_go_through_the_workspace() {
    let setup = Setup::new(Cloud::Aws);
    setup.csv("ALTER TABLE s.t SET TAGS ('a' = '1', 'b' = '2'); ALTER TABLE s.t SET TAGS ('a' = '3'); UNSET TAG ON TABLE s.t b");
    assert_eq!(
        json!(setup.server.state().tags),
        json!({ "a": { "entity_type": "tables", "entity_name": "c.s.t", "tag_key": "a", "tag_value": "3" } })
    );
}

#[test]
fn a_token_goes_only_to_its_own_host() {
    let setup = Setup::new(Cloud::Aws);
    let other = Server::start(Workspace::default(), Workspace::answer);
    setup
        .server
        .state()
        .spoilers
        .push(("/schemas", Reply { headers: vec![("location", other.url.clone())], ..Reply::new(307, "") }));
    setup.error("SHOW SCHEMAS");
    assert!(other.state().requests.is_empty());
    assert!(
        setup.error("SET spark.sql.catalog.c.uri = http://workspace.invalid\nSHOW SCHEMAS").contains("must be HTTPS")
    );

    // The environment and the profile fill in what the settings leave out, but only for their own workspace.
    let schemas = |uri: Option<&str>, variables: &[(&str, &str)]| {
        let mut command = setup.fixture.command(&[
            "--conf=spark.sql.catalog.c=io.unitycatalog.spark.UCSingleCatalog",
            "-c",
            "SHOW SCHEMAS IN c",
        ]);
        finish(
            command
                .args(uri.map(|uri| format!("--conf=spark.sql.catalog.c.uri={uri}")))
                .envs(variables.iter().copied()),
        )
        .code
    };
    let personal = [("DATABRICKS_HOST", setup.server.url.as_str()), ("DATABRICKS_TOKEN", "hush-personal")];
    assert_eq!((schemas(None, &personal), schemas(Some(&other.url), &personal)), (Some(0), Some(1)));
    assert!(other.state().requests.iter().all(|request| request.header("authorization").is_empty()));
    setup.fixture.file(
        ".databrickscfg",
        &format!("[ci]\nhost = {}\nclient_id = client\nclient_secret = hush-client\n", setup.server.url),
    );
    assert_eq!((schemas(None, &[("DATABRICKS_CONFIG_PROFILE", "ci")]), schemas(None, &[])), (Some(0), Some(1)));
}

fn files_below(folder: &Path) -> Vec<Vec<u8>> {
    let contents =
        |path: std::path::PathBuf| if path.is_dir() { files_below(&path) } else { vec![std::fs::read(path).unwrap()] };
    folder.read_dir().unwrap().flat_map(|entry| contents(entry.unwrap().path())).collect()
}

/// [`Setup::run`] looks at all that is printed.
#[test]
fn no_secret_reaches_output_errors_history_or_disk() {
    for cloud in [Cloud::Aws, Cloud::AzureSas, Cloud::Google] {
        let setup = Setup::new(cloud);
        setup.deliver(1);
        setup.csv(&format!(
            "SET; SET spark.sql.catalog.c.auth.oauth.clientSecret; EXPLAIN VERBOSE {COPY}; EXPLAIN ANALYZE {COPY}; EXPLAIN VERBOSE SELECT * FROM s.t;
             DESCRIBE HISTORY s.t; DESCRIBE DETAIL s.t; DESCRIBE EXTENDED s.t; SHOW CREATE TABLE s.t; DESCRIBE VOLUME s.v;
             CREATE MATERIALIZED VIEW main.default.m AS SELECT * FROM s.t"
        ));
        // These servers echo what they refuse.
        assert!(setup.error("SET spark.sql.catalog.c.auth.type = static; SET spark.sql.catalog.c.token = hush-wrong\nSHOW SCHEMAS").contains("is not valid"));
        setup.server.state().is_slow = true;
        let denied = Reply::new(403, "<Error><Code>SignatureDoesNotMatch</Code><Token-0>hush-aws</Token-0></Error>");
        setup.server.state().spoilers.push(("1.csv", denied));
        assert!(setup.error("SELECT * FROM csv.`/Volumes/c/s/v`").contains("1.csv"));
        let stored =
            [files_below(&setup.fixture.path("")), setup.server.state().bucket.0.values().cloned().collect()].concat();
        assert!(stored.len() > 8 && stored.iter().all(|file| !String::from_utf8_lossy(file).contains(SECRET)));
    }
    for key in ["token", "auth.oauth.clientSecret", "credential"] {
        assert!(
            inlet::may_hold_secret(&format!("SET spark.sql.catalog.c.{key} = x")),
            "the line editor would keep {key}"
        );
    }
}
