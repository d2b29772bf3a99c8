//! A catalog that speaks Iceberg's REST protocol. Its namespaces are the schemas of one catalog.

mod names;
mod sign_in;
mod storage;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_catalog::{Catalog, CatalogSettings, Namespace, NamespaceEntry, Relation, Securable, TableEntry, TableName};
use inlet_error::{Error, Result};
use inlet_rest::{Call, Client, Reply};
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

pub use self::storage::vended_by_properties;

const FORMAT: &str = "iceberg";
const REMOTE_SIGNING: &str = "s3.remote-signing-enabled";
/// Keys that choose among Java's ways to do what inlet does in one way, or that tune them.
const JVM_KEYS: [&str; 17] = [
    "catalog-impl",
    "io-impl",
    "cache-enabled",
    "cache.*",
    "client.factory",
    "gcs.project-id",
    "glue.id",
    "http-client.*",
    "io.manifest.*",
    "metrics-reporter-impl",
    "rest-metrics-reporting-enabled",
    "rest-page-size",
    "rest.client.*",
    "s3.cross-region-access-enabled",
    "s3.multipart.*",
    "s3.retry.*",
    "view-endpoints-supported",
];

/// Servers that depart from the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flavour {
    Standard,
    /// Its names are in lower case.
    Unity,
    /// Likewise. It stages no table, and must be told where one goes.
    Glue,
    /// Its names are in lower case. It stages no table, and drops one only together with its files.
    S3Tables,
}

impl Flavour {
    fn stages_tables(self) -> bool {
        matches!(self, Self::Standard | Self::Unity)
    }
}

/// An Iceberg REST catalog.
#[derive(Clone)]
pub struct IcebergRestCatalog(Arc<Connection>);

struct Connection {
    client: Arc<Client>,
    /// The path of the protocol below the client's address.
    root: &'static str,
    flavour: Flavour,
    warehouse: Option<String>,
    /// The user's properties for the store.
    properties: Map<String, Value>,
    config: OnceCell<Config>,
}

/// What a server says of itself.
struct Config {
    /// Its defaults, then the user's properties, then its overrides.
    properties: Map<String, Value>,
    has_views: bool,
}

impl std::fmt::Debug for IcebergRestCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.client.fmt(f)
    }
}

impl IcebergRestCatalog {
    /// A [`inlet_catalog::Connector`] for `type = rest`.
    pub fn connect(settings: &CatalogSettings) -> Result<Option<Arc<dyn Catalog>>> {
        if !settings.get("type").is_some_and(|kind| kind.eq_ignore_ascii_case("rest"))
            && !settings.get("catalog-impl").is_some_and(|class| class.ends_with("RESTCatalog"))
        {
            return Ok(None);
        }
        let keys =
            ["type", "prefix", REMOTE_SIGNING].into_iter().chain(sign_in::KEYS).chain(storage::keys()).chain(JVM_KEYS);
        settings.allow_only(&keys.collect::<Vec<_>>())?;
        if settings.is_on(REMOTE_SIGNING) {
            return Err(Error::unsupported(format!("{REMOTE_SIGNING} = true, in place of vended keys,")));
        }
        let url = settings.get("uri").ok_or_else(|| settings.missing("uri"))?;
        let is_property =
            |key: &str| key == "prefix" || storage::keys().any(|known| key.starts_with(known.trim_end_matches('*')));
        let properties = settings.below("").filter(|(key, _)| is_property(key));
        let flavour = match sign_in::aws_service(settings) {
            Some("glue") => Flavour::Glue,
            Some("s3tables") => Flavour::S3Tables,
            _ => Flavour::Standard,
        };
        Ok(Some(Arc::new(Self(Arc::new(Connection {
            client: Arc::new(Client::new(settings.server(url, sign_in::auth(settings, url)?))?),
            root: "",
            flavour,
            warehouse: settings.get("warehouse").map(str::to_owned),
            properties: properties.map(|(key, value)| (key.to_owned(), value.expose().into())).collect(),
            config: OnceCell::new(),
        })))))
    }

    /// The Iceberg endpoint of a Unity Catalog server.
    pub fn of_unity(client: Arc<Client>, warehouse: &str) -> Self {
        Self(Arc::new(Connection {
            client,
            root: "api/2.1/unity-catalog/iceberg-rest",
            flavour: Flavour::Unity,
            warehouse: Some(warehouse.to_owned()),
            properties: Map::new(),
            config: OnceCell::new(),
        }))
    }

    async fn config(&self) -> Result<&Config> {
        let Connection { client, root, warehouse, properties, config, .. } = self.0.as_ref();
        let fetch = async || {
            let call =
                warehouse.iter().fold(Call::to(root).and(["v1", "config"]), |call, name| call.with("warehouse", name));
            let reply = client.send(&call).await?.success("read the catalog's configuration")?;
            let part = |name: &str| reply[name].as_object().cloned().unwrap_or_default();
            let mut endpoints = reply["endpoints"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Ok(Config {
                properties: part("defaults").into_iter().chain(properties.clone()).chain(part("overrides")).collect(),
                has_views: endpoints.any(|endpoint| endpoint.starts_with("GET ") && endpoint.ends_with("/views")),
            })
        };
        config.get_or_try_init(fetch).await
    }

    async fn call(&self, path: &[&str]) -> Result<Call> {
        let prefix = self.config().await?.properties.get("prefix").and_then(Value::as_str).unwrap_or_default();
        // The server gives its prefix ready to be put in a URL.
        let prefix: Vec<_> = prefix
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy())
            .collect();
        Ok(Call::to(self.0.root).and(["v1"]).and(prefix.iter().map(AsRef::as_ref)).and(path.iter().copied()))
    }

    /// The body of a success, or nothing for the status `absent`.
    async fn unless(&self, absent: u16, call: Call, action: &str) -> Result<Option<Value>> {
        match self.0.client.send(&call).await? {
            Reply { status, .. } if status == absent => Ok(None),
            reply => reply.success(action).map(Some),
        }
    }

    /// Makes a change, and says false for the status `moot`, unless our own earlier attempt may have made it so.
    async fn change(&self, moot: u16, call: Call, action: &str) -> Result<bool> {
        match self.0.client.send(&call).await? {
            Reply { status, follows_lost_reply, .. } if status == moot => Ok(follows_lost_reply),
            reply => reply.success(action).map(|_| true),
        }
    }

    /// Drops the table of exactly this name.
    async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let call = self.table_call(name).await?.delete();
        let call = if self.0.flavour == Flavour::S3Tables { call.with("purgeRequested", "true") } else { call };
        self.change(404, call, &format!("drop the table {name}")).await
    }

    /// The server's spelling of a table's name, which must have the same last part.
    async fn exactly(&self, name: &TableName) -> Result<Option<TableName>> {
        let Some((spelt, _)) = self.find_table(name).await? else { return Ok(None) };
        self.check_is_exact(&["namespaces", &spelt.schema, "tables"], &name.table, &spelt.table).await?;
        Ok(Some(spelt))
    }

    /// The name for a new table, as the server will spell it.
    async fn new_name(&self, name: &TableName) -> Result<TableName> {
        let schema = self.schema_spelling(&name.schema).await?;
        let table = self.new_spelling(&["namespaces", &schema, "tables"], &name.table).await?;
        Ok(TableName { catalog: name.catalog.clone(), schema, table })
    }
}

fn schema_of(namespace: &Namespace) -> Result<&str> {
    match namespace {
        Namespace::Schema(_, schema) => Ok(schema),
        Namespace::Catalog(_) => Err(Error::unsupported("Changing an Iceberg REST catalog itself")),
    }
}

#[async_trait]
impl Catalog for IcebergRestCatalog {
    async fn list(&self, within: Option<&Namespace>) -> Result<Vec<String>> {
        let Some(within) = within else { return Ok(Vec::new()) };
        let names = match within {
            Namespace::Catalog(_) => self.names(&["namespaces"]).await?,
            Namespace::Schema(_, schema) => {
                self.names(&["namespaces", &self.schema_spelling(schema).await?, "tables"]).await?
            }
        };
        names.ok_or_else(|| within.not_found())
    }

    async fn list_views(&self, catalog: &str, schema: &str) -> Result<Vec<String>> {
        let missing = || Namespace::Schema(catalog.to_owned(), schema.to_owned()).not_found();
        let (schema, _) = self.find_namespace(schema).await?.ok_or_else(missing)?;
        if !self.config().await?.has_views {
            return Ok(Vec::new());
        }
        Ok(self.names(&["namespaces", &schema, "views"]).await?.unwrap_or_default())
    }

    fn keeps_case(&self) -> bool {
        self.0.flavour == Flavour::Standard
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>> {
        let Namespace::Schema(_, schema) = namespace else {
            return self.config().await.map(|_| Some(NamespaceEntry::default()));
        };
        let comment = |found: Value| found["properties"]["comment"].as_str().map(str::to_owned);
        Ok(self.find_namespace(schema).await?.map(|(_, found)| NamespaceEntry { comment: comment(found) }))
    }

    async fn create_namespace(&self, namespace: &Namespace, entry: NamespaceEntry) -> Result<bool> {
        let Namespace::Schema(_, schema) = namespace else { return Ok(false) };
        if self.find_namespace(schema).await?.is_some() {
            return Ok(false);
        }
        let properties: Map<_, _> =
            entry.comment.map(|comment| ("comment".to_owned(), comment.into())).into_iter().collect();
        let request =
            json!({ "namespace": [self.new_spelling(&["namespaces"], schema).await?], "properties": properties });
        self.change(409, self.call(&["namespaces"]).await?.post(request), &format!("create the {namespace}")).await
    }

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<bool> {
        let schema = schema_of(namespace)?;
        let Some((spelt, _)) = self.find_namespace(schema).await? else { return Ok(false) };
        self.check_is_exact(&["namespaces"], schema, &spelt).await?;
        if cascade {
            for table in self.list(Some(namespace)).await? {
                self.drop_table(&TableName { catalog: namespace.catalog().to_owned(), schema: spelt.clone(), table })
                    .await?;
            }
        }
        self.change(404, self.call(&["namespaces", &spelt]).await?.delete(), &format!("drop the {namespace}")).await
    }

    async fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        self.find_table(name).await?.map(|(spelt, reply)| self.entry(spelt, reply).map(Relation::Table)).transpose()
    }

    fn only_format(&self) -> Option<&'static str> {
        Some(FORMAT)
    }

    fn external_table(&self, _: &str, _: &str) -> Option<TableEntry> {
        None
    }

    async fn stage_table(
        &self,
        name: &TableName,
        format: &str,
        location: Option<&str>,
        outline: &Value,
    ) -> Result<TableEntry> {
        if format != FORMAT {
            return Err(inlet_catalog::lacks(&format!("A table USING {format}"), &name.catalog));
        }
        let mut request = outline.clone();
        location.into_iter().for_each(|location| request["location"] = json!(location));
        self.stage(self.new_name(name).await?, request).await
    }

    async fn drop_if_empty(&self, name: &TableName) -> Result<()> {
        match self.find_table(name).await? {
            Some((spelt, reply)) if table::is_empty(&reply) => self.drop_table(&spelt).await.map(drop),
            _ => Ok(()),
        }
    }

    async fn register_table(&self, name: &TableName, _: &TableEntry, _: &Value) -> Result<bool> {
        Err(inlet_catalog::lacks("Taking on a table", &name.catalog))
    }

    async fn drop_relation(&self, name: &TableName) -> Result<bool> {
        match self.exactly(name).await? {
            Some(spelt) => self.drop_table(&spelt).await,
            None => Ok(false),
        }
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        let from = self.exactly(from).await?.unwrap_or_else(|| from.clone());
        if self.find_table(to).await?.is_some_and(|(taken, _)| taken != from) {
            return Ok(false);
        }
        let to = self.new_name(to).await?;
        let identifier = |name: &TableName| json!({ "namespace": [name.schema], "name": name.table });
        let request = json!({ "source": identifier(&from), "destination": identifier(&to) });
        match self.0.client.send(&self.call(&["tables", "rename"]).await?.post(request)).await? {
            Reply { status: 404 | 409, follows_lost_reply: true, .. } if self.load(&from).await?.is_none() => Ok(true),
            Reply { status: 409, .. } => Ok(false),
            reply => reply.success(&format!("rename {from}")).map(|_| true),
        }
    }

    async fn set_comment(&self, object: &Securable, comment: Option<&str>) -> Result<()> {
        let Securable::Namespace(namespace) = object else {
            return Err(inlet_catalog::lacks("This comment", object.catalog()));
        };
        let change =
            comment.map_or(json!({ "removals": ["comment"] }), |comment| json!({ "updates": { "comment": comment } }));
        let schema = self.schema_spelling(schema_of(namespace)?).await?;
        let call = self.call(&["namespaces", &schema, "properties"]).await?.post(change);
        self.0.client.send(&call).await?.success(&format!("change the {namespace}")).map(drop)
    }
}
