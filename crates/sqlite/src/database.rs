//! The SQLite file: its layout, its version and its transactions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inlet_catalog::{DEFAULT_CATALOG, DEFAULT_SCHEMA};
use inlet_error::{Error, Kind, Notice, Result};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

const FILE_NAME: &str = "catalog.sqlite";
/// Left once the catalog exists, so that a lost one is not taken for a new warehouse.
const MARKER: &str = "catalog.created";
const FORMAT_VERSION: i64 = 1;
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const LAYOUT: &str = "
    CREATE TABLE catalogs (name TEXT PRIMARY KEY, comment TEXT) STRICT;
    CREATE TABLE schemas (
        catalog TEXT NOT NULL REFERENCES catalogs ON DELETE CASCADE, name TEXT NOT NULL, comment TEXT,
        PRIMARY KEY (catalog, name)) STRICT;
    CREATE TABLE tables (
        catalog TEXT NOT NULL, schema TEXT NOT NULL, name TEXT NOT NULL,
        format TEXT NOT NULL, location TEXT NOT NULL, managed INTEGER NOT NULL, view TEXT,
        PRIMARY KEY (catalog, schema, name),
        FOREIGN KEY (catalog, schema) REFERENCES schemas ON DELETE CASCADE) STRICT;
    CREATE TABLE volumes (
        catalog TEXT NOT NULL, schema TEXT NOT NULL, name TEXT NOT NULL,
        location TEXT NOT NULL, managed INTEGER NOT NULL, comment TEXT,
        PRIMARY KEY (catalog, schema, name),
        FOREIGN KEY (catalog, schema) REFERENCES schemas ON DELETE CASCADE) STRICT;
    CREATE TABLE tags (
        catalog TEXT, schema TEXT, name TEXT, part TEXT, is_volume INTEGER, key TEXT, value TEXT NOT NULL,
        PRIMARY KEY (catalog, schema, name, part, is_volume, key)) STRICT;";

/// A catalog may lack these tables. Its next change adds them.
const ADDED_TABLES: [&str; 3] = [
    "dropped_tables (
        id TEXT PRIMARY KEY, catalog TEXT NOT NULL, schema TEXT NOT NULL, name TEXT NOT NULL,
        format TEXT NOT NULL, location TEXT NOT NULL, managed INTEGER NOT NULL, dropped_at INTEGER NOT NULL,
        tags TEXT NOT NULL, attributes TEXT NOT NULL) STRICT",
    "functions (
        catalog TEXT NOT NULL, schema TEXT NOT NULL, name TEXT NOT NULL, definition TEXT NOT NULL,
        PRIMARY KEY (catalog, schema, name), FOREIGN KEY (catalog, schema) REFERENCES schemas ON DELETE CASCADE) STRICT",
    "attributes (
        catalog TEXT, schema TEXT, name TEXT, part TEXT, is_volume INTEGER, key TEXT, value TEXT NOT NULL,
        PRIMARY KEY (catalog, schema, name, part, is_volume, key)) STRICT",
];

pub(super) type Outcome<T> = Result<T, Failure>;

pub(super) enum Failure {
    Sqlite(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(super) struct Database {
    pub folder: PathBuf,
    pub notify: Box<dyn Fn(Notice) + Send + Sync>,
}

impl Database {
    /// Runs a query. A warehouse that does not exist yet answers as a new one would.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        query: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|database| {
            let was_created = database.folder.join(MARKER).exists();
            if database.file().exists() {
                let mut connection = database.connect()?;
                let transaction = connection.transaction()?;
                if database.is_initialised(&transaction)? {
                    // Reading changes no file, so empty tables stand in for any that it lacks.
                    add_tables(&transaction, "TEMPORARY TABLE")?;
                    return query(&transaction);
                }
            }
            if was_created {
                return Err(database.lost().into());
            }
            let empty = Connection::open_in_memory()?;
            initialise(&empty)?;
            query(&empty)
        })
        .await
    }

    /// Runs a change in one transaction, creating the warehouse if need be.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|database| {
            std::fs::create_dir_all(&database.folder).map_err(|error| {
                let message = format!("Cannot create the warehouse {}: {error}.", database.folder.display());
                Error::new(Kind::Environment, "STORAGE_ERROR", message)
            })?;
            let mut connection = database.connect()?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let is_new = !database.is_initialised(&transaction)?;
            let marker = database.folder.join(MARKER);
            if is_new && marker.exists() {
                return Err(database.lost().into());
            } else if is_new {
                initialise(&transaction)?;
            } else {
                add_tables(&transaction, "TABLE")?;
            }
            let value = change(&transaction)?;
            transaction.commit()?;
            if !marker.exists() {
                // The change stands, and the next one tries again.
                let _ = std::fs::write(marker, "");
            }
            if is_new {
                (database.notify)(Notice::new(
                    "WAREHOUSE_CREATED",
                    format!("Created a warehouse in {}.", database.folder.display()),
                ));
            }
            Ok(value)
        })
        .await
    }

    fn file(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    fn lost(&self) -> Error {
        let file = self.file().display().to_string();
        let message = format!(
            "The catalog {file} is missing or empty. Restore it from a backup; the tables can still be read by path. \
             To start an empty one, delete {MARKER} beside it."
        );
        Error::data("CATALOG_DAMAGED", message).with_file(file)
    }

    fn connect(&self) -> Outcome<Connection> {
        let connection = Connection::open(self.file())?;
        connection.busy_timeout(LOCK_TIMEOUT)?;
        connection
            .execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY;")?;
        Ok(connection)
    }

    fn is_initialised(&self, connection: &Connection) -> Outcome<bool> {
        let version: i64 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if version > FORMAT_VERSION {
            let message = format!(
                "{} has format version {version}, and this inlet knows only {FORMAT_VERSION}. Upgrade inlet.",
                self.file().display()
            );
            return Err(Error::new(Kind::Environment, "UNSUPPORTED_FORMAT_VERSION", message).into());
        }
        Ok(version > 0)
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let database = Arc::clone(self);
        let outcome = tokio::task::spawn_blocking(move || work(&database)).await.map_err(Error::internal)?;
        outcome.map_err(|failure| match failure {
            Failure::Other(error) => error,
            Failure::Sqlite(error) => {
                let (kind, class, advice) = match error.sqlite_error_code() {
                    Some(ErrorCode::DatabaseBusy) => (Kind::Transient, "CATALOG_BUSY", ""),
                    Some(ErrorCode::DiskFull) => (Kind::Environment, "STORAGE_FULL", ""),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => (
                        Kind::Data,
                        "CATALOG_DAMAGED",
                        " Restore it from a backup; the tables can still be read by path.",
                    ),
                    _ => (Kind::Environment, "STORAGE_ERROR", ""),
                };
                let file = self.file().display().to_string();
                Error::new(kind, class, format!("Cannot use the catalog {file}: {error}.{advice}"))
                    .with_file(file)
                    .with_cause(error)
            }
        })
    }
}

fn initialise(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(LAYOUT)?;
    connection.execute("INSERT INTO catalogs VALUES (?1, NULL)", [DEFAULT_CATALOG])?;
    connection.execute("INSERT INTO schemas VALUES (?1, ?2, NULL)", [DEFAULT_CATALOG, DEFAULT_SCHEMA])?;
    add_tables(connection, "TABLE")?;
    connection.pragma_update(None, "user_version", FORMAT_VERSION)
}

fn add_tables(connection: &Connection, kind: &str) -> rusqlite::Result<()> {
    // `table_exists` would answer from the schema as it was before the transaction began.
    let mut query = connection.prepare("SELECT name FROM main.sqlite_schema")?;
    let present = query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()?;
    let is_missing = |table: &&&str| !present.iter().any(|name| table.split(' ').next() == Some(name));
    ADDED_TABLES
        .iter()
        .filter(is_missing)
        .try_for_each(|table| connection.execute_batch(&format!("CREATE {kind} {table}")))
}
