//! A workspace with the catalog `c`, the schema `s`, the volume `v` and at most one managed table `t`. It asserts that
//! requests are as the protocol has them.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::bucket::{Bucket, credential};
use crate::web::{Reply, Request};

/// Every secret starts with it.
pub const SECRET: &str = "hush";
const TABLE_ID: &str = "5b1c9e2e-7d0a-4c56-9f3a-0c6f1d2e3a4b";
const BACKLOG: usize = 3;
const KEY_LIFE: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Cloud {
    #[default]
    Aws,
    AzureSas,
    AzureBearer,
    Google,
}

/// What goes wrong with the next commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Request,
    Reply,
    /// The reply is lost, and the commit shows only when it is sent again, which is then answered with this status.
    ReplyUntilResent(u16),
    /// The reply is lost, and another writer publishes the commit at once.
    ReplyThenPublished,
    /// The reply is lost, and the table is not under its name when it is next asked for.
    ReplyThenRenamed,
}

#[derive(Default)]
pub struct Workspace {
    pub cloud: Cloud,
    pub bucket: Bucket,
    pub requests: Vec<Request>,
    /// Each answers, once, the first request whose path ends in its text.
    pub spoilers: Vec<(&'static str, Reply)>,
    pub loss: Option<Loss>,
    /// Whether reading a source file takes until every credential has expired.
    pub is_slow: bool,
    /// If set, keys expire by the clock after this long, and reading a source file takes a twentieth of it.
    pub key_life: Option<Duration>,
    pub is_uniform: bool,
    pub ignores_reports: usize,
    pub tags: BTreeMap<String, Value>,
    tokens: Vec<String>,
    /// Each with the folder that it is for, whether it may write, and when it expires.
    keys: BTreeMap<String, (&'static str, bool, Duration)>,
    issued: usize,
    properties: Option<Value>,
    commits: Vec<Value>,
    latest: u64,
}

fn assert_keys(object: &Value, required: &str) {
    assert!(required.split(' ').all(|key| !object[key].is_null()), "{object} needs {required}");
}

impl Workspace {
    pub fn answer(&mut self, request: Request) -> Reply {
        self.requests.push(request.clone());
        if let Some(at) = self.spoilers.iter().position(|(end, _)| request.path.ends_with(end)) {
            return self.spoilers.remove(at).1;
        } else if let Some(key) = request.path.strip_prefix("/store/b") {
            return self.store(key.trim_start_matches('/'), &request);
        } else if request.path == "/oidc/v1/token" {
            // It is "client:hush-client".
            assert_eq!(request.header("authorization"), "Basic Y2xpZW50Omh1c2gtY2xpZW50");
            assert_eq!(request.body, b"grant_type=client_credentials&scope=all-apis");
            let token = self.secret();
            self.tokens.push(token.clone());
            return Reply::new(200, json!({ "access_token": token, "expires_in": 3600 }));
        }
        assert!(request.header("user-agent").starts_with("inlet/") || request.header("user-agent") == "approved/1");
        let token = credential(&request).to_owned();
        if token != "hush-personal" && !self.tokens.contains(&token) {
            return Reply::new(
                401,
                json!({ "error_code": "UNAUTHENTICATED", "message": format!("{token} is not valid") }),
            );
        }
        let path = request
            .path
            .strip_prefix("/api/2.1/unity-catalog/")
            .unwrap_or_default()
            .replace("delta/v1/catalogs/c/schemas/s", "S");
        self.route(&path, &request).unwrap_or(Reply::new(404, json!({ "error_code": "NOT_FOUND", "message": "no" })))
    }

    fn secret(&mut self) -> String {
        self.issued += 1;
        format!("{SECRET}-{}", self.issued)
    }

    fn store(&mut self, key: &str, request: &Request) -> Reply {
        let path = request.query.get("prefix").map_or(key, String::as_str);
        if !self.keys.get(credential(request)).is_some_and(|(folder, writes, end)| {
            let is_live = self.key_life.is_none() || UNIX_EPOCH.elapsed().unwrap() < *end;
            is_live && path.starts_with(folder) && (*writes || ["GET", "HEAD"].contains(&request.method.as_str()))
        }) {
            return Reply::new(
                403,
                format!("<Error><Code>ExpiredToken</Code><Token-0>{}</Token-0></Error>", credential(request)),
            );
        } else if self.is_slow && key.ends_with(".csv") {
            std::thread::sleep(KEY_LIFE);
            (self.keys, self.tokens) = Default::default();
        } else if let Some(life) = self.key_life.filter(|_| key.ends_with(".csv")) {
            std::thread::sleep(life / 20);
        }
        self.bucket.answer(key, request)
    }

    fn location(&self, folder: &str) -> String {
        match self.cloud {
            Cloud::Aws => format!("s3://b/{folder}"),
            Cloud::AzureSas | Cloud::AzureBearer => format!("abfss://b@account.dfs.core.windows.net/{folder}"),
            Cloud::Google => format!("gs://b/{folder}"),
        }
    }

    /// A key, and when it expires.
    fn key(&mut self, folder: &'static str, writes: bool) -> (String, u64) {
        let key = self.secret();
        let end = UNIX_EPOCH.elapsed().unwrap() + self.key_life.unwrap_or(KEY_LIFE);
        self.keys.insert(key.clone(), (folder, writes, end));
        (key, end.as_millis() as u64)
    }

    fn table_credentials(&mut self, operation: &str) -> Value {
        assert!(["READ", "READ_WRITE"].contains(&operation));
        let (key, expires) = self.key("table", operation == "READ_WRITE");
        let config = match self.cloud {
            Cloud::Aws => {
                json!({ "s3.access-key-id": "id", "s3.secret-access-key": "hush-aws", "s3.session-token": key, "gcs.oauth-token": null })
            }
            Cloud::AzureSas | Cloud::AzureBearer => json!({ "azure.sas-token": format!("sv=2020&sig={key}") }),
            Cloud::Google => json!({ "gcs.oauth-token": key }),
        };
        json!({ "storage-credentials": [{ "prefix": self.location("table"), "operation": operation, "expiration-time-ms": expires, "config": config }] })
    }

    fn volume_credentials(&mut self, request: &Value) -> Value {
        assert_eq!(*request, json!({ "volume_id": "7", "operation": "READ_VOLUME" }));
        let (key, expires) = self.key("volume", false);
        let (name, keys) = match self.cloud {
            Cloud::Aws => (
                "aws_temp_credentials",
                json!({ "access_key_id": "id", "secret_access_key": "hush-aws", "session_token": key }),
            ),
            Cloud::AzureSas => ("azure_user_delegation_sas", json!({ "sas_token": format!("sv=2020&sig={key}") })),
            Cloud::AzureBearer => ("azure_aad", json!({ "aad_token": key })),
            Cloud::Google => ("gcp_oauth_token", json!({ "oauth_token": key })),
        };
        json!({ "expiration_time": expires, name: keys })
    }

    fn route(&mut self, path: &str, request: &Request) -> Option<Reply> {
        let body = request.json();
        let answer = match (request.method.as_str(), path) {
            ("GET", "catalogs/c" | "schemas/c.s") => json!({}),
            ("GET", "schemas") => match request.query.get("page_token").map(String::as_str) {
                None => json!({ "schemas": [{ "name": "s" }], "next_page_token": "empty" }),
                Some("empty") => json!({ "next_page_token": "last" }),
                Some(_) => json!({ "schemas": [{ "name": "r" }], "next_page_token": null }),
            },
            ("GET", "volumes/c.s.v") => {
                json!({ "volume_id": "7", "volume_type": "MANAGED", "storage_location": self.location("volume") })
            }
            ("POST", "temporary-volume-credentials") => self.volume_credentials(&body),
            ("GET", "tables/c.s.t") => {
                json!({ "table_type": "MANAGED", "data_source_format": "DELTA", "storage_location": self.location("table"), "properties": self.properties.as_ref()? })
            }
            ("POST", "S/staging-tables") => self.staged(),
            ("GET", _) if path == format!("delta/v1/staging-tables/{TABLE_ID}/credentials") => {
                self.table_credentials("READ_WRITE")
            }
            ("GET", "S/tables/t/credentials") => self.table_credentials(&request.query["operation"]),
            ("POST", "S/tables") => self.create(&body),
            ("GET", "S/tables/t") => self.properties.as_ref().map(|_| self.loaded())?,
            ("POST", "S/tables/t") => return Some(self.update(&body)),
            (method, _) => self.tag(method, path.strip_prefix("entity-tag-assignments")?, &body)?,
        };
        Some(Reply::new(200, answer))
    }

    fn tag(&mut self, method: &str, path: &str, body: &Value) -> Option<Value> {
        match (method, path.strip_prefix("/tables/c.s.t/tags/")) {
            ("POST", None) => drop(self.tags.insert(body["tag_key"].as_str()?.to_owned(), body.clone())),
            ("PATCH", Some(key)) => *self.tags.get_mut(key)? = body.clone(),
            ("DELETE", Some(key)) => drop(self.tags.remove(key)?),
            _ => assert_eq!((method, path), ("GET", "/tables/c.s.t/tags")),
        }
        Some(json!({ "tag_assignments": Vec::from_iter(self.tags.values()) }))
    }

    /// It asks for the features that Databricks gives its own tables.
    fn staged(&self) -> Value {
        let readers = ["catalogManaged", "columnMapping", "deletionVectors", "v2Checkpoint", "vacuumProtocolCheck"];
        let writers = [&readers[..], &["domainMetadata", "inCommitTimestamp", "rowTracking"]].concat();
        let properties = json!({
            "io.unitycatalog.tableId": TABLE_ID,
            "delta.checkpointPolicy": "v2",
            "delta.columnMapping.mode": "name",
            "delta.columnMapping.maxColumnId": null,
            "delta.enableDeletionVectors": "true",
            "delta.enableInCommitTimestamps": "true",
            "delta.enableRowTracking": "true",
            "delta.checkpoint.writeStatsAsStruct": "true",
            "delta.checkpoint.writeStatsAsJson": "true",
        });
        let protocol = json!({ "min-reader-version": 3, "min-writer-version": 7, "reader-features": readers, "writer-features": writers });
        json!({ "table-id": TABLE_ID, "location": self.location("table"), "required-protocol": protocol, "required-properties": properties })
    }

    fn create(&mut self, body: &Value) -> Value {
        let staged = self.staged();
        assert_keys(
            body,
            "name table-type location columns partition-columns properties protocol last-commit-timestamp-ms",
        );
        assert!(
            staged["required-properties"]
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| body["properties"][key] == *value
                    || (value.is_null() && body["properties"][key].is_string())),
            "{body}"
        );
        for kind in ["reader-features", "writer-features"] {
            assert!(
                staged["required-protocol"][kind]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|feature| body["protocol"][kind].as_array().unwrap().contains(feature)),
                "{body}"
            );
        }
        assert!(!body["columns"].to_string().contains("elementType") && self.bucket.0.contains_key(&published(0)));
        self.properties = Some(json!({ "delta.feature.catalogManaged": "supported" }));
        self.loaded()
    }

    fn loaded(&self) -> Value {
        let hidden = usize::from(
            matches!(self.loss, Some(Loss::ReplyUntilResent(_)))
                && self.commits.last().is_some_and(|last| last["is-lost"] == true),
        );
        let commits: Vec<_> = self.commits.iter().rev().skip(hidden).collect();
        json!({ "metadata": { "table-uuid": TABLE_ID }, "commits": commits, "latest-table-version": self.latest - hidden as u64, "uniform": self.is_uniform.then(|| json!({})) })
    }

    fn update(&mut self, body: &Value) -> Reply {
        assert_eq!(body["requirements"], json!([{ "type": "assert-table-uuid", "uuid": TABLE_ID }]));
        let update = &body["updates"][0];
        if update["action"] == "add-commit" {
            return self.commit(update["commit"].clone());
        }
        assert_eq!(update["action"], "set-latest-backfilled-version");
        let version = update["latest-published-version"].as_u64().unwrap();
        assert!((0..=version).all(|version| self.bucket.0.contains_key(&published(version))));
        match self.ignores_reports.checked_sub(1) {
            Some(fewer) => self.ignores_reports = fewer,
            None => self.commits.retain(|commit| commit["version"].as_u64() > Some(version)),
        }
        Reply::new(200, self.loaded())
    }

    fn commit(&mut self, mut commit: Value) -> Reply {
        let refusal = |status: u16, kind: &str| {
            Reply::new(
                status,
                json!({ "error": { "type": format!("{kind}Exception"), "code": status, "message": kind } }),
            )
        };
        assert_keys(&commit, "version timestamp file-name file-size file-modification-timestamp");
        let version = commit["version"].as_u64().unwrap();
        let name = commit["file-name"].as_str().unwrap().to_owned();
        let lines = self.bucket.0[&format!("table/_delta_log/_staged_commits/{name}")].clone();
        let first: Value = serde_json::from_slice(lines.split(|byte| *byte == b'\n').next().unwrap()).unwrap();
        assert!(
            name.starts_with(&format!("{version:020}."))
                && commit["file-size"] == lines.len()
                && first["commitInfo"]["inCommitTimestamp"] == commit["timestamp"]
        );
        match self.loss {
            Some(Loss::ReplyUntilResent(status)) if version == self.latest => {
                assert_eq!(self.commits.last().unwrap()["file-name"], name);
                self.loss = None;
                return if status == 200 {
                    Reply::new(200, self.loaded())
                } else {
                    refusal(status, "CommitVersionConflict")
                };
            }
            Some(Loss::Request) => return self.loss.take().map(|_| refusal(500, "CommitStateUnknown")).unwrap(),
            _ if version != self.latest + 1 => return refusal(409, "CommitVersionConflict"),
            _ if self.commits.len() >= BACKLOG => return refusal(429, "ResourceExhausted"),
            _ => {}
        }
        (self.latest, commit["is-lost"]) = (version, json!(self.loss.is_some()));
        self.commits.push(commit);
        match self.loss.take_if(|loss| !matches!(loss, Loss::ReplyUntilResent(_))).or(self.loss) {
            None => return Reply::new(200, self.loaded()),
            Some(Loss::ReplyThenPublished) => {
                self.bucket.0.insert(published(version), lines);
                self.commits.clear();
            }
            Some(Loss::ReplyThenRenamed) => self.spoilers.push(("/tables/t", Reply::new(404, ""))),
            Some(_) => {}
        }
        Reply::new(0, "")
    }
}

fn published(version: u64) -> String {
    format!("table/_delta_log/{version:020}.json")
}
