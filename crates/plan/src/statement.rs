//! Statements.

mod alter;
mod changes;
mod files;
mod flows;
mod functions;
mod informational;
mod save;
mod scripting;

use std::sync::Arc;

use inlet_secret::Secret;

pub use self::alter::*;
pub use self::changes::*;
pub use self::files::*;
pub use self::flows::*;
pub use self::functions::*;
pub use self::informational::*;
pub use self::save::*;
pub use self::scripting::*;
use crate::{DataType, Expr, Name, Pairs, Relation, SelectItem, TimeTravel};

/// The schema in which global temporary views are named.
pub const GLOBAL_TEMP: &str = "global_temp";
/// The table function that `DESCRIBE HISTORY` parses to.
pub const DESCRIBE_HISTORY: &str = "describe_history";
/// The table function that `DESCRIBE DETAIL` parses to.
pub const DESCRIBE_DETAIL: &str = "describe_detail";

/// One statement.
#[derive(Clone)]
pub enum Statement {
    /// A query.
    Query(Relation),
    /// `EXPLAIN`.
    Explain {
        /// Run the statement and show its metrics.
        analyze: bool,
        /// Show every stage of planning.
        verbose: bool,
        /// The statement to explain.
        statement: Box<Statement>,
    },
    /// `SET key = value`.
    Set {
        /// The setting.
        key: String,
        /// Its new value.
        value: Substitution,
    },
    /// `SET` or `SET key`.
    ShowSettings(Option<String>),
    /// `RESET [key]`.
    Reset(Option<String>),
    /// `USE CATALOG name`.
    UseCatalog(Name),
    /// `USE [SCHEMA] name`.
    UseSchema(Name),
    /// `CREATE CATALOG` or `CREATE SCHEMA`.
    CreateNamespace(CreateNamespace),
    /// `CREATE TABLE`.
    CreateTable(Box<CreateTable>),
    /// `CREATE VIEW`.
    CreateView(Box<CreateView>),
    /// `CREATE VOLUME`.
    CreateVolume {
        /// The new name.
        name: Name,
        /// `IF NOT EXISTS`.
        if_not_exists: bool,
        /// `LOCATION`.
        location: Option<String>,
        /// `COMMENT`.
        comment: Option<String>,
    },
    /// `DECLARE VARIABLE`.
    Declare(Box<Declare>),
    /// `SET VARIABLE`, with each name and value.
    SetVariables(Vec<(Name, Expr)>),
    /// `SET VARIABLE (names) = (query)`.
    SelectInto(Vec<Name>, Relation),
    /// `CREATE WIDGET` with its default, or without one `REMOVE WIDGET`.
    Widget(String, Option<String>),
    /// A statement that runs others.
    Script(Box<Script>),
    /// `DROP TEMPORARY VARIABLE`.
    DropVariable {
        /// The variable.
        name: String,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `SHOW` of something about one table.
    ShowTable(Name, TableFacts),
    /// `CREATE`, `DROP`, `DESCRIBE` or `SHOW` of functions.
    Function(FunctionStatement),
    /// `LIST`, with its path and any limit.
    List(String, Option<usize>),
    /// `%fs`, but for its `ls`.
    Files(FileOperation),
    /// `ANALYZE`, `CACHE` and the like.
    Needless(Needless),
    /// `DESCRIBE QUERY`.
    DescribeQuery(Relation),
    /// `DROP`.
    Drop(DropObject),
    /// `UNDROP TABLE`.
    Undrop(Undrop),
    /// `SHOW TABLES DROPPED`.
    ShowDropped {
        /// The schema, if not the current one.
        within: Option<Name>,
        /// `LIMIT`.
        limit: Option<usize>,
    },
    /// `CONVERT TO DELTA`.
    Convert(Convert),
    /// `SHOW CATALOGS`, `SCHEMAS`, `TABLES`, `VIEWS` or `VOLUMES`.
    Show(Show),
    /// `SHOW TABLE EXTENDED`.
    ShowExtended(Show),
    /// `DESCRIBE`.
    Describe(Describe),
    /// `DESCRIBE EXTENDED ... AS JSON`.
    DescribeAsJson(Name),
    /// `DESCRIBE table column`.
    DescribeColumn(Name, String),
    /// `INSERT INTO` or `INSERT OVERWRITE`.
    Insert(Box<Insert>),
    /// What a writer builder does.
    Save(Box<Save>),
    /// `COPY INTO`.
    CopyInto(Box<CopyInto>),
    /// `DELETE` or `UPDATE`.
    Modify(Box<Modify>),
    /// `MERGE`.
    Merge(Box<Merge>),
    /// `ALTER`, `COMMENT ON` or a change of tags.
    Alter(Box<Alter>),
    /// `TRUNCATE`.
    Truncate(Name),
    /// `RESTORE`.
    Restore(Name, TimeTravel),
    /// `OPTIMIZE` or `REORG`.
    Optimize(Box<Optimize>),
    /// `VACUUM`.
    Vacuum(Vacuum),
    /// `CREATE STREAMING TABLE` or `CREATE MATERIALIZED VIEW`.
    CreateDataset(Box<CreateDataset>),
    /// `CREATE FLOW`, or `AUTO CDC INTO`.
    CreateFlow {
        /// Its name.
        name: String,
        /// The streaming table or sink that it feeds.
        target: Name,
        /// What it does.
        flow: Box<Flow>,
    },
    /// `CREATE SINK`.
    CreateSink {
        /// Its name.
        name: String,
        /// `USING`.
        format: String,
        /// `OPTIONS`.
        options: Pairs,
    },
    /// `REFRESH`.
    Refresh {
        /// The table.
        name: Name,
        /// `FULL`.
        is_full: bool,
    },
}

/// The value of a setting or parameter, as `${name}` gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Substitution {
    /// The value, as it goes into a string or a quoted name.
    pub text: String,
    /// What it is outside quotes, if a script wrote it. Otherwise only a name or a number may stand there.
    pub sql: Option<String>,
}

impl Substitution {
    /// A value that comes from outside the script.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), sql: None }
    }
}

/// A condition that a table's history or ledger records.
#[derive(Debug, Clone)]
pub struct Predicate {
    /// The condition.
    pub expr: Expr,
    /// What is recorded.
    pub sql: String,
}

/// The kinds of object that a statement can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    /// A catalog.
    Catalog,
    /// A schema, also called a database.
    Schema,
    /// A table.
    Table,
    /// A view.
    View,
    /// A volume.
    Volume,
}

/// What `SHOW` tells about a table.
#[derive(Debug, Clone)]
pub enum TableFacts {
    /// `SHOW CREATE TABLE`.
    Create,
    /// `SHOW COLUMNS`.
    Columns,
    /// `SHOW PARTITIONS`.
    Partitions,
    /// `SHOW TBLPROPERTIES`, perhaps of one key.
    Properties(Option<String>),
}

/// `DECLARE VARIABLE`.
#[derive(Clone)]
pub struct Declare {
    /// The variables, which all get the same type and value.
    pub names: Vec<String>,
    /// `OR REPLACE`.
    pub replace: bool,
    /// Its type, unless that is the default's.
    pub data_type: Option<DataType>,
    /// Its first value.
    pub default: Option<Expr>,
}

/// How a column gets values that a write does not give.
#[derive(Debug, Clone)]
pub enum Filling {
    /// `DEFAULT`, with its SQL.
    Default(String),
    /// `GENERATED ALWAYS AS`, with its SQL.
    Generated(String),
    /// `GENERATED ... AS IDENTITY`.
    Identity {
        /// `START WITH`.
        start: i64,
        /// `INCREMENT BY`.
        step: i64,
        /// `BY DEFAULT` rather than `ALWAYS`.
        allows_explicit: bool,
    },
}

/// `CREATE CATALOG` or `CREATE SCHEMA`.
#[derive(Clone)]
pub struct CreateNamespace {
    /// [`ObjectKind::Catalog`] or [`ObjectKind::Schema`].
    pub kind: ObjectKind,
    /// The new name.
    pub name: Name,
    /// `IF NOT EXISTS`.
    pub if_not_exists: bool,
    /// `COMMENT`.
    pub comment: Option<String>,
    /// `[MANAGED] LOCATION`.
    pub location: Option<String>,
    /// `WITH DBPROPERTIES`.
    pub properties: Pairs,
}

/// A column in `CREATE TABLE` or a declared schema.
#[derive(Debug, Clone)]
pub struct Column {
    /// The name, as spelt.
    pub name: String,
    /// The type.
    pub data_type: DataType,
    /// The clauses of the fields within it that have any.
    pub fields: Vec<FieldClauses>,
    /// False for `NOT NULL`.
    pub nullable: bool,
    /// `DEFAULT` or `GENERATED`.
    pub filling: Option<Filling>,
    /// `COMMENT`.
    pub comment: Option<String>,
}

/// What follows the type of a struct's field.
#[derive(Debug, Clone)]
pub struct FieldClauses {
    /// The way to it from its column: fields' names, and `element`, `key` or `value`.
    pub path: Vec<String>,
    /// `NOT NULL`.
    pub is_required: bool,
    /// `COMMENT`.
    pub comment: Option<String>,
}

/// What `CREATE` does when the name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    /// Fail.
    Fail,
    /// `IF NOT EXISTS`.
    Keep,
    /// `OR REPLACE`.
    Replace,
}

/// `CREATE TABLE`, with or without a query.
#[derive(Clone)]
pub struct CreateTable {
    /// The table's name, or ``delta.`path` ``.
    pub name: Name,
    /// What to do if it exists.
    pub if_exists: IfExists,
    /// The declared columns, typed partition columns included.
    pub columns: Vec<Column>,
    /// The name and SQL of each `CHECK` constraint.
    pub checks: Pairs,
    /// Its primary and foreign keys.
    pub keys: Vec<Key>,
    /// The clauses that are only kept, each with its text.
    pub remarks: Vec<(Remark, String)>,
    /// `LIKE`.
    pub like: Option<Name>,
    /// `CLONE`.
    pub clone_of: Option<CloneSource>,
    /// `OPTIONS`, less any `path`.
    pub options: Pairs,
    /// `CLUSTER BY`.
    pub clustered_by: Vec<String>,
    /// `USING`.
    pub format: Option<String>,
    /// `PARTITIONED BY`.
    pub partitioned_by: Vec<PartitionItem>,
    /// `LOCATION`.
    pub location: Option<String>,
    /// `COMMENT`.
    pub comment: Option<String>,
    /// `TBLPROPERTIES`.
    pub properties: Pairs,
    /// `AS query`.
    pub query: Option<Relation>,
    /// A writer builder's options, such as `userMetadata`.
    pub writer_options: Pairs,
}

/// A column to partition by, with the name and any number of the function that is applied to it.
pub type PartitionItem = (String, Option<(String, Option<u32>)>);

/// What a view keeps when the columns of its query change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ViewSchema {
    /// `EVOLUTION`: it has whatever columns its query gives at the time.
    Nothing,
    /// `TYPE EVOLUTION`.
    #[default]
    Names,
    /// `BINDING` and `COMPENSATION`.
    NamesAndTypes,
}

/// `CREATE VIEW`.
#[derive(Clone)]
pub struct CreateView {
    /// The view's name.
    pub name: Name,
    /// `TEMPORARY`.
    pub temporary: bool,
    /// `COMMENT`.
    pub comment: Option<String>,
    /// What to do if it exists.
    pub if_exists: IfExists,
    /// The comment of each column that has one.
    pub column_comments: Pairs,
    /// `TBLPROPERTIES`.
    pub properties: Pairs,
    /// Those of a pipeline's temporary view.
    pub expectations: Vec<Expectation>,
    /// `WITH SCHEMA`.
    pub schema: ViewSchema,
    /// What it reads.
    pub body: ViewBody,
}

/// What a view reads.
#[derive(Clone)]
pub enum ViewBody {
    /// `[(names)] AS query`.
    Query {
        /// New names for the query's columns, if any.
        columns: Vec<String>,
        /// The query's SQL.
        sql: String,
    },
    /// A DataFrame. Only a temporary view can have one.
    Frame(Arc<Relation>),
    /// `[(columns)] USING format OPTIONS (...)`.
    Files {
        /// The declared schema, if any.
        columns: Vec<Column>,
        /// The file or table format.
        format: String,
        /// The reader options, `path` among them.
        options: Pairs,
    },
}

/// `DROP`.
#[derive(Clone)]
pub struct DropObject {
    /// What to drop.
    pub kind: ObjectKind,
    /// Its name.
    pub name: Name,
    /// `IF EXISTS`.
    pub if_exists: bool,
    /// `CASCADE`.
    pub cascade: bool,
    /// `PURGE`.
    pub purges: bool,
}

/// `SHOW`.
#[derive(Clone)]
pub struct Show {
    /// What to list.
    pub kind: ObjectKind,
    /// `IN` or `FROM`.
    pub within: Option<Name>,
    /// `LIKE`.
    pub like: Option<String>,
}

/// `DESCRIBE`.
#[derive(Clone)]
pub struct Describe {
    /// What to describe.
    pub kind: ObjectKind,
    /// Its name.
    pub name: Name,
    /// `EXTENDED` or `FORMATTED`.
    pub extended: bool,
}

/// `INSERT`.
#[derive(Clone)]
pub struct Insert {
    /// The target.
    pub table: Name,
    /// `OVERWRITE` rather than `INTO`.
    pub overwrite: bool,
    /// Writer options, from `WITH (...)`.
    pub options: Pairs,
    /// `PARTITION (...)`: each column, with its value if that is fixed.
    pub partition: Vec<(String, Option<Expr>)>,
    /// How the query's columns meet the table's.
    pub matching: Matching,
    /// `REPLACE ON` or `REPLACE USING`.
    pub replace_matched: Option<ReplaceMatched>,
    /// The SQL of `REPLACE WHERE`.
    pub replace_where: Option<String>,
    /// The rows.
    pub query: Relation,
}

/// How an `INSERT` finds the rows that its own replace.
#[derive(Debug, Clone)]
pub enum ReplaceMatched {
    /// They are equal to a new row in these columns.
    Using(Vec<String>),
    /// They meet a condition with a new row.
    On {
        /// The table's alias.
        alias: Option<String>,
        /// The condition's SQL.
        condition: String,
    },
}

/// How source columns are matched with a table's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Matching {
    /// By name.
    Name,
    /// By position among all the table's columns.
    Position,
    /// By position among these columns.
    List(Vec<String>),
}

/// `WITH (CREDENTIAL (...) ENCRYPTION (...))`.
#[derive(Clone, Default)]
pub struct Access {
    /// The keys and values of `CREDENTIAL`.
    pub credential: Vec<(String, Secret)>,
    /// The keys and values of `ENCRYPTION`.
    pub encryption: Vec<(String, Secret)>,
}

/// `COPY INTO`.
#[derive(Clone)]
pub struct CopyInto {
    /// The target.
    pub table: Name,
    /// How to reach a target given by path.
    pub table_access: Access,
    /// How source columns meet the table's.
    pub matching: Matching,
    /// The select list, if the source is wrapped in `SELECT`.
    pub select: Option<Vec<SelectItem>>,
    /// The `WHERE` of that `SELECT`.
    pub condition: Option<Predicate>,
    /// The source's alias within that `SELECT`.
    pub alias: Option<String>,
    /// The source's URI.
    pub source: String,
    /// How to reach the source.
    pub source_access: Access,
    /// `FILEFORMAT`.
    pub format: String,
    /// `VALIDATE`.
    pub validate: Option<Validate>,
    /// `FILES`.
    pub files: Option<Vec<String>>,
    /// `PATTERN`.
    pub pattern: Option<String>,
    /// `FORMAT_OPTIONS`.
    pub format_options: Pairs,
    /// `COPY_OPTIONS`.
    pub copy_options: Pairs,
}

/// How much `VALIDATE` checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Validate {
    /// Every row.
    All,
    /// The first so many rows.
    Rows(usize),
}

impl CreateTable {
    /// A table with no columns and no clauses.
    pub fn new(name: Name, if_exists: IfExists) -> Self {
        Self {
            name,
            if_exists,
            columns: Vec::new(),
            checks: Vec::new(),
            keys: Vec::new(),
            remarks: Vec::new(),
            like: None,
            clone_of: None,
            options: Vec::new(),
            clustered_by: Vec::new(),
            format: None,
            partitioned_by: Vec::new(),
            location: None,
            comment: None,
            properties: Vec::new(),
            query: None,
            writer_options: Vec::new(),
        }
    }
}

impl CreateView {
    /// A view with no clauses.
    pub fn new(name: Name, temporary: bool, if_exists: IfExists, body: ViewBody) -> Self {
        Self {
            name,
            temporary,
            comment: None,
            if_exists,
            column_comments: Vec::new(),
            properties: Vec::new(),
            expectations: Vec::new(),
            schema: ViewSchema::default(),
            body,
        }
    }
}
