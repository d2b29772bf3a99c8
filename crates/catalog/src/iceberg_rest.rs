//! A catalog that speaks Iceberg's REST protocol. Its namespaces are the schemas of one catalog.

mod table;

use std::sync::Arc;

use async_trait::async_trait;
use inlet_error::{Error, Result};
use inlet_rest::{Auth, Call, Client, OAuth, Reply};
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use self::table::RestTable;
pub use self::table::vended_by_properties;
use crate::{Catalog, CatalogSettings, Namespace, NamespaceEntry, Relation, Securable, TableEntry, TableName};

const FORMAT: &str = "iceberg";
const STORE_KEYS: [&str; 6] =
    ["s3.endpoint", "s3.access-key-id", "s3.secret-access-key", "s3.session-token", "s3.region", "client.region"];
/// Keys that choose among Java's ways to do what inlet does in one way.
const JVM_KEYS: [&str; 5] =
    ["catalog-impl", "io-impl", "s3.path-style-access", "cache-enabled", "header.X-Iceberg-Access-Delegation"];

/// An Iceberg REST catalog.
#[derive(Clone)]
pub struct IcebergRestCatalog(Arc<Connection>);

struct Connection {
    client: Arc<Client>,
    /// The path of the protocol below the client's address.
    root: &'static str,
    warehouse: Option<String>,
    /// The user's properties for the store.
    properties: Map<String, Value>,
    /// The server's defaults, then the user's properties, then the server's overrides.
    config: OnceCell<Map<String, Value>>,
}

impl std::fmt::Debug for IcebergRestCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.client.fmt(f)
    }
}

impl IcebergRestCatalog {
    /// A [`crate::Connector`] for `type = rest`.
    pub fn connect(settings: &CatalogSettings) -> Result<Option<Arc<dyn Catalog>>> {
        if settings.get("type") != Some("rest")
            && !settings.get("catalog-impl").is_some_and(|class| class.ends_with("RESTCatalog"))
        {
            return Ok(None);
        }
        settings.allow_only(
            &[&["type", "credential", "oauth2-server-uri", "scope"][..], &STORE_KEYS, &JVM_KEYS].concat(),
        )?;
        let url = settings.get("uri").ok_or_else(|| settings.missing("uri"))?;
        let auth = match (settings.get("credential"), settings.get("token")) {
            (Some(credential), _) => {
                let (id, secret) = credential.split_once(':').unwrap_or(("", credential));
                let own_endpoint = format!("{}/v1/oauth/tokens", url.trim_end_matches('/'));
                Auth::OAuth(OAuth {
                    url: settings.get("oauth2-server-uri").map_or(own_endpoint, str::to_owned),
                    id: id.to_owned(),
                    secret: secret.to_owned(),
                    scope: settings.get("scope").unwrap_or("catalog").to_owned(),
                    is_in_form: true,
                })
            }
            (None, token) => token.map_or(Auth::None, |token| Auth::Token(token.to_owned())),
        };
        let properties =
            STORE_KEYS.iter().filter_map(|key| Some(((*key).to_owned(), settings.get(key)?.into()))).collect();
        let (client, warehouse) =
            (Arc::new(Client::new(&settings.server(url, auth))?), settings.get("warehouse").map(str::to_owned));
        Ok(Some(Arc::new(Self(Arc::new(Connection {
            client,
            root: "",
            warehouse,
            properties,
            config: OnceCell::new(),
        })))))
    }

    /// The catalog at the path `root` of a server that has other protocols too.
    pub fn at(client: Arc<Client>, root: &'static str, warehouse: &str) -> Self {
        Self(Arc::new(Connection {
            client,
            root,
            warehouse: Some(warehouse.to_owned()),
            properties: Map::new(),
            config: OnceCell::new(),
        }))
    }

    async fn config(&self) -> Result<&Map<String, Value>> {
        let Connection { client, root, warehouse, properties, config } = self.0.as_ref();
        let fetch = async || {
            let call =
                warehouse.iter().fold(Call::to(root).and(["v1", "config"]), |call, name| call.with("warehouse", name));
            let reply = client.send(&call).await?.success("read the catalog's configuration")?;
            let part = |name: &str| reply[name].as_object().cloned().unwrap_or_default();
            Ok(part("defaults").into_iter().chain(properties.clone()).chain(part("overrides")).collect())
        };
        config.get_or_try_init(fetch).await
    }

    async fn call(&self, path: &[&str]) -> Result<Call> {
        let prefix = self.config().await?.get("prefix").and_then(Value::as_str).unwrap_or_default();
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

    fn entry(&self, name: &TableName, reply: &Value, is_new: bool) -> Result<TableEntry> {
        let location = reply["metadata"]["location"].as_str();
        let location = location.ok_or_else(|| {
            Error::data("ICEBERG_METADATA_UNREADABLE", format!("The catalog gives no location for {name}."))
        })?;
        let table = Arc::new(RestTable::new(self.clone(), name.clone(), reply.clone(), is_new));
        Ok(TableEntry {
            vendor: Some(table.clone()),
            committer: Some(table),
            ..TableEntry::new(FORMAT, location, true)
        })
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
        let (within, call) = match within {
            None => return Ok(Vec::new()),
            Some(within @ Namespace::Catalog(_)) => (within, self.call(&["namespaces"]).await?),
            Some(within @ Namespace::Schema(_, schema)) => {
                (within, self.call(&["namespaces", schema, "tables"]).await?)
            }
        };
        let (mut names, mut token) = (Vec::new(), String::new());
        loop {
            let page = self.unless(404, call.clone().with("pageToken", &token), &format!("list the {within}")).await?;
            let page = page.ok_or_else(|| within.not_found())?;
            let items = ["namespaces", "identifiers"].into_iter().filter_map(|key| page[key].as_array()).flatten();
            names.extend(items.filter_map(|item| item[0].as_str().or(item["name"].as_str())).map(str::to_owned));
            match page["next-page-token"].as_str().filter(|next| !next.is_empty() && *next != token) {
                Some(next) => next.clone_into(&mut token),
                None => break,
            }
        }
        names.sort();
        Ok(names)
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<NamespaceEntry>> {
        let Namespace::Schema(_, schema) = namespace else {
            return self.config().await.map(|_| Some(NamespaceEntry::default()));
        };
        let found =
            self.unless(404, self.call(&["namespaces", schema]).await?, &format!("read the {namespace}")).await?;
        Ok(found.map(|found| NamespaceEntry { comment: found["properties"]["comment"].as_str().map(str::to_owned) }))
    }

    async fn create_namespace(&self, namespace: &Namespace, entry: NamespaceEntry) -> Result<bool> {
        let Namespace::Schema(_, schema) = namespace else { return Ok(false) };
        let properties: Map<_, _> =
            entry.comment.map(|comment| ("comment".to_owned(), comment.into())).into_iter().collect();
        let call = self.call(&["namespaces"]).await?.post(json!({ "namespace": [schema], "properties": properties }));
        Ok(self.unless(409, call, &format!("create the {namespace}")).await?.is_some())
    }

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<bool> {
        let (catalog, schema) = (namespace.catalog(), schema_of(namespace)?);
        if cascade && self.namespace(namespace).await?.is_some() {
            for table in self.list(Some(namespace)).await? {
                self.drop_relation(&TableName { catalog: catalog.to_owned(), schema: schema.to_owned(), table })
                    .await?;
            }
        }
        Ok(self
            .unless(404, self.call(&["namespaces", schema]).await?.delete(), &format!("drop the {namespace}"))
            .await?
            .is_some())
    }

    async fn relation(&self, name: &TableName) -> Result<Option<Relation>> {
        table::load(self, name).await?.map(|reply| self.entry(name, &reply, false).map(Relation::Table)).transpose()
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
            return Err(crate::lacks(&format!("A table USING {format}"), &name.catalog));
        }
        let mut request = outline.clone();
        (request["name"], request["stage-create"]) = (json!(name.table), json!(true));
        location.into_iter().for_each(|location| request["location"] = json!(location));
        let call = table::with_credentials(self.call(&["namespaces", &name.schema, "tables"]).await?).post(request);
        let reply = self.unless(409, call, &format!("create the table {name}")).await?;
        self.entry(name, &reply.ok_or_else(|| name.taken_meanwhile())?, true)
    }

    async fn register_table(&self, name: &TableName, _: &TableEntry, _: &Value) -> Result<bool> {
        Err(crate::lacks("Taking on a table", &name.catalog))
    }

    async fn drop_relation(&self, name: &TableName) -> Result<bool> {
        let call = self.call(&["namespaces", &name.schema, "tables", &name.table]).await?.delete();
        Ok(self.unless(404, call, &format!("drop the table {name}")).await?.is_some())
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        let identifier = |name: &TableName| json!({ "namespace": [name.schema], "name": name.table });
        let call = self
            .call(&["tables", "rename"])
            .await?
            .post(json!({ "source": identifier(from), "destination": identifier(to) }));
        Ok(self.unless(409, call, &format!("rename {from}")).await?.is_some())
    }

    async fn set_comment(&self, object: &Securable, comment: Option<&str>) -> Result<()> {
        let Securable::Namespace(namespace) = object else {
            return Err(crate::lacks("This comment", object.catalog()));
        };
        let change =
            comment.map_or(json!({ "removals": ["comment"] }), |comment| json!({ "updates": { "comment": comment } }));
        let call = self.call(&["namespaces", schema_of(namespace)?, "properties"]).await?.post(change);
        self.0.client.send(&call).await?.success(&format!("change the {namespace}")).map(drop)
    }
}
