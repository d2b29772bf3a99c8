//! Relations: the steps of a query or DataFrame.

use std::any::Any;
use std::sync::Arc;

use crate::{Call, Expr, Name, Pairs, Position, SelectItem, SortKey, Step, WindowSpec};

/// The table function that is a [stream](Relation::Stream) of files without `STREAM` before it.
pub const CLOUD_FILES: &str = "cloud_files";

/// Some rows. Inputs are shared, so adding a step copies nothing.
#[derive(Debug, Clone)]
pub enum Relation {
    /// One row of no columns: what a `SELECT` without `FROM` reads.
    OneRow,
    /// A CTE, view, table or path.
    Table(Box<TableRead>),
    /// The files or table at a path, as a reader builder describes them.
    Load(Load),
    /// Such as `read_files(...)` or `range(10)`.
    TableFunction(Box<Call>, Option<Position>),
    /// What is new in a [table](Self::Table) or in `read_files`.
    Stream(Arc<Relation>),
    /// `VALUES`.
    Values(Vec<Vec<Expr>>),
    /// A query in `FROM`. The names of its own tables end with it.
    Subquery(Arc<Relation>),
    /// `input AS alias (columns)`.
    Alias(Arc<Relation>, TableAlias),
    /// A join.
    Join(Box<Join>),
    /// `LATERAL VIEW`.
    LateralView(Box<LateralView>),
    /// The rows that meet a condition.
    Filter(Arc<Relation>, Expr),
    /// A select list, with the clauses that can name its aliases.
    Select(Box<Select>),
    /// `ORDER BY`.
    Sort(Arc<Relation>, Vec<SortKey>),
    /// `LIMIT` and `OFFSET`.
    Limit(Box<Limit>),
    /// `UNION`, `INTERSECT` or `EXCEPT`.
    SetOperation(SetOperation),
    /// `WITH`, and the query that may read its tables.
    With(Vec<Cte>, Arc<Relation>),
    /// What a method makes of a DataFrame.
    Step(Arc<Relation>, Box<Step>),
    /// Rows that a host has planned itself. The binder takes a DataFusion `LogicalPlan`.
    Extension(Arc<dyn Any + Send + Sync>),
}

/// A read of whatever a name stands for.
#[derive(Debug, Clone, Default)]
pub struct TableRead {
    /// The name.
    pub name: Name,
    /// `WITH (key = value)`. Each value is a constant.
    pub options: Vec<(String, Expr)>,
    /// `AS OF`.
    pub as_of: Option<TimeTravel>,
    /// Where errors about it point.
    pub position: Option<Position>,
}

/// An earlier state of a table, given by a constant.
#[derive(Debug, Clone)]
pub enum TimeTravel {
    /// `VERSION AS OF`.
    Version(Expr),
    /// `TIMESTAMP AS OF`.
    Timestamp(Expr),
}

/// What Spark's `DataFrameReader.load` is told.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Load {
    /// A file or table format.
    pub format: String,
    /// At least one path or glob.
    pub paths: Vec<String>,
    /// The reader options.
    pub options: Pairs,
    /// The declared columns, as in `id INT, name STRING`.
    pub schema: Option<String>,
}

/// New names for a relation and its columns.
#[derive(Debug, Clone)]
pub struct TableAlias {
    /// The relation's.
    pub name: String,
    /// Those of all its columns, or of none.
    pub columns: Vec<String>,
    /// Where errors about it point.
    pub position: Option<Position>,
}

/// A join.
#[derive(Debug, Clone)]
pub struct Join {
    /// The left side.
    pub left: Arc<Relation>,
    /// The right side.
    pub right: Arc<Relation>,
    /// Which rows it keeps.
    pub kind: JoinKind,
    /// Which rows match.
    pub condition: JoinCondition,
    /// Whether the right side may name the columns of the left.
    pub is_lateral: bool,
}

/// Which rows a join keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// `INNER` or `CROSS`.
    Inner,
    /// `LEFT`.
    Left,
    /// `RIGHT`.
    Right,
    /// `FULL`.
    Full,
    /// `LEFT SEMI`.
    Semi,
    /// `LEFT ANTI`.
    Anti,
}

/// Which rows of a join match.
#[derive(Debug, Clone)]
pub enum JoinCondition {
    /// All.
    None,
    /// `ON`.
    On(Expr),
    /// `USING`.
    Using(Vec<String>),
    /// `NATURAL`.
    Natural,
}

/// Each row of `input`, once for each row that a generator makes of it.
#[derive(Debug, Clone)]
pub struct LateralView {
    /// The rows.
    pub input: Arc<Relation>,
    /// A call such as `explode(tags)`.
    pub generator: Expr,
    /// Whether a row for which it makes nothing stays, with NULLs.
    pub is_outer: bool,
    /// The name that qualifies the new columns.
    pub name: String,
    /// Their names, if not the generator's own.
    pub columns: Vec<String>,
}

/// A select list, with the clauses that can name its aliases.
#[derive(Debug, Clone)]
pub struct Select {
    /// The rows of `FROM` and `WHERE`.
    pub input: Arc<Relation>,
    /// The list.
    pub items: Vec<SelectItem>,
    /// `GROUP BY`.
    pub group_by: Option<GroupBy>,
    /// `HAVING`.
    pub having: Option<Expr>,
    /// `WINDOW`.
    pub windows: Vec<(String, WindowSpec)>,
    /// `QUALIFY`.
    pub qualify: Option<Expr>,
    /// `DISTINCT`.
    pub is_distinct: bool,
    /// `ORDER BY`.
    pub order_by: Vec<SortKey>,
}

/// `GROUP BY`.
#[derive(Debug, Clone)]
pub enum GroupBy {
    /// `ALL`: each item of the select list that is no aggregate.
    All,
    /// Each combination of one grouping set from each of these.
    Items(Vec<Grouping>),
}

/// One item of `GROUP BY`. An inner list is keys in brackets, which come and go together.
#[derive(Debug, Clone)]
pub enum Grouping {
    /// A key.
    Key(Expr),
    /// `ROLLUP`.
    Rollup(Vec<Vec<Expr>>),
    /// `CUBE`.
    Cube(Vec<Vec<Expr>>),
    /// `GROUPING SETS`.
    Sets(Vec<Vec<Expr>>),
    /// Keys that stand before `GROUPING SETS` with no comma. They only give the keys their order.
    Declared(Vec<Expr>),
}

/// Some of the rows, by their positions.
#[derive(Debug, Clone)]
pub struct Limit {
    /// The rows.
    pub input: Arc<Relation>,
    /// `LIMIT`.
    pub limit: Option<Expr>,
    /// `OFFSET`.
    pub offset: Option<Expr>,
}

/// Two relations whose columns pair up.
#[derive(Debug, Clone)]
pub struct SetOperation {
    /// The first, which names the columns.
    pub left: Arc<Relation>,
    /// The second.
    pub right: Arc<Relation>,
    /// How they are combined.
    pub operator: SetOperator,
    /// `ALL`.
    pub is_all: bool,
    /// Which columns go together.
    pub pairing: Pairing,
}

/// Which columns of two relations, and which of their struct fields, go together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pairing {
    /// Those in the same place.
    Position,
    /// Those of the same name. Each side must have them all.
    Name,
    /// Those of the same name. One that a side lacks is NULL there.
    NameOrNull,
}

/// How two relations are combined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetOperator {
    /// `UNION`.
    Union,
    /// `INTERSECT`.
    Intersect,
    /// `EXCEPT`.
    Except,
}

/// A common table expression.
#[derive(Debug, Clone)]
pub struct Cte {
    /// Its name, and any for its columns.
    pub alias: TableAlias,
    /// Its rows.
    pub query: Arc<Relation>,
    /// If its query may read the CTE itself, how many levels deep.
    pub max_levels: Option<usize>,
}

impl Relation {
    /// The rows of whatever a name stands for.
    pub fn table(name: Name) -> Self {
        Self::Table(Box::new(TableRead { name, ..TableRead::default() }))
    }

    /// These rows, with a select list over them.
    #[must_use]
    pub fn select(self, items: Vec<SelectItem>) -> Self {
        Self::Select(Box::new(Select::new(self, items)))
    }

    /// Those of these rows that meet a condition.
    #[must_use]
    pub fn filter(self, condition: Expr) -> Self {
        Self::Filter(Arc::new(self), condition)
    }

    /// The rows, with any CTEs in their sight.
    #[must_use]
    pub fn with(self, ctes: Vec<Cte>) -> Self {
        if ctes.is_empty() { self } else { Self::With(ctes, Arc::new(self)) }
    }
}

impl Select {
    /// A select list with no other clause.
    pub fn new(input: Relation, items: Vec<SelectItem>) -> Self {
        Self {
            input: Arc::new(input),
            items,
            group_by: None,
            having: None,
            windows: Vec::new(),
            qualify: None,
            is_distinct: false,
            order_by: Vec::new(),
        }
    }
}

impl Grouping {
    /// How many keys a `CUBE` may have.
    pub const MAX_CUBE_KEYS: usize = 12;

    /// Its keys, in the lists in which they come and go.
    pub fn lists(&self) -> Vec<&[Expr]> {
        match self {
            Self::Key(key) => vec![std::slice::from_ref(key)],
            Self::Declared(keys) => vec![keys],
            Self::Rollup(lists) | Self::Cube(lists) | Self::Sets(lists) => lists.iter().map(Vec::as_slice).collect(),
        }
    }

    /// Its grouping sets, unless there are too many. `lists` has something for each key of [its own](Self::lists).
    pub fn sets<K: Clone>(&self, lists: Vec<Vec<K>>) -> Option<Vec<Vec<K>>> {
        let count = lists.len();
        Some(match self {
            Self::Key(_) | Self::Sets(_) => lists,
            Self::Declared(_) => vec![Vec::new()],
            Self::Rollup(_) => (0..=count).rev().map(|length| lists[..length].concat()).collect(),
            Self::Cube(_) if count > Self::MAX_CUBE_KEYS => return None,
            Self::Cube(_) => {
                let kept = |mask: usize| (0..count).filter(move |at| mask >> (count - 1 - at) & 1 == 0);
                (0..1 << count).map(|mask| kept(mask).flat_map(|at| lists[at].clone()).collect()).collect()
            }
        })
    }
}

impl std::fmt::Display for SetOperator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Union => "UNION",
            Self::Intersect => "INTERSECT",
            Self::Except => "EXCEPT",
        })
    }
}
