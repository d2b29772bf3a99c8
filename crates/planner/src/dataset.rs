//! Rows that a program has loaded, for builders shaped like Spark's.

use arrow::datatypes::Field;
use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SessionContext;
use datafusion::logical_expr::LogicalPlan;
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_sql::{IfExists, Matching, Pairs, parse_expression, parse_name, parse_select_item};
use inlet_storage::Access;
use inlet_table::{Definition, Partitioning};

use crate::bind::{Binder, Relation, Source};
use crate::run::{execute, should_retry};
use crate::session::Session;
use crate::statements::{Creation, Insertion, Place, WriteOptions, or_initialize};

/// Rows whose hidden columns can still be named.
#[derive(Clone)]
pub struct Dataset {
    context: SessionContext,
    relation: Relation,
    /// How many names the binder has made up so far.
    names_used: usize,
    files: Option<FileTable>,
}

/// What saving does if the table exists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SaveMode {
    /// Fail.
    #[default]
    ErrorIfExists,
    /// Add the rows.
    Append,
    /// Replace the table's rows.
    Overwrite,
    /// Do nothing.
    Ignore,
}

/// Where rows are saved.
#[derive(Debug, Clone, Copy)]
pub enum SaveTarget<'a> {
    /// In the table at a path.
    Path(&'a str),
    /// In the table of a name.
    Table(&'a str),
}

/// How rows are saved.
#[derive(Debug, Clone, Default)]
pub struct SaveRequest {
    /// The table format, if not the default.
    pub format: Option<String>,
    /// What to do if the table exists.
    pub mode: SaveMode,
    /// The partition columns of a new table.
    pub partitioned_by: Vec<String>,
    /// The writer options.
    pub options: Pairs,
}

impl Dataset {
    /// The files or table at a path. `schema` is SQL such as `id INT, name STRING`.
    pub async fn load(
        context: &SessionContext,
        format: &str,
        path: &str,
        options: &Pairs,
        schema: Option<&str>,
    ) -> Result<Self> {
        let session = Session::new(context)?;
        let columns: Vec<Field> = schema.map(inlet_functions::declared_fields).transpose()?.unwrap_or_default();
        let source = session.source_at(format, path, options, columns).await?;
        let files = if let Source::Files { table, .. } = &source { Some(table.as_ref().clone()) } else { None };
        Ok(Self { files, ..Self::bound(&session, 0, |binder| binder.source(&source)).await? })
    }

    /// The rows of a table or view.
    pub async fn table(context: &SessionContext, name: &str) -> Result<Self> {
        let name = parse_name(name)?;
        Self::bound(&Session::new(context)?, 0, |binder| binder.named(&name, Vec::new(), None)).await
    }

    /// The rows of any plan.
    pub async fn of_plan(context: &SessionContext, plan: &LogicalPlan) -> Result<Self> {
        Self::bound(&Session::new(context)?, 0, |binder| binder.adopt(plan.clone())).await
    }

    /// Computes new columns, each given as an item of a select list.
    pub async fn select(&self, items: &[&str]) -> Result<Self> {
        let items = items.iter().map(|item| parse_select_item(item)).collect::<Result<Vec<_>>>()?;
        Self::bound(&Session::new(&self.context)?, self.names_used, |binder| {
            binder.select_items(self.relation.clone(), &items)
        })
        .await
    }

    /// Keeps the rows that meet a SQL condition.
    pub async fn filter(&self, condition: &str) -> Result<Self> {
        let condition = parse_expression(condition)?;
        Self::bound(&Session::new(&self.context)?, self.names_used, |binder| {
            binder.filter(self.relation.clone(), &condition)
        })
        .await
    }

    async fn bound(
        session: &Session,
        names_used: usize,
        bind: impl Fn(&mut Binder<'_>) -> Result<Relation> + Sync,
    ) -> Result<Self> {
        let bind = |binder: &mut Binder<'_>| {
            binder.names_used = names_used;
            Ok((bind(binder)?, binder.names_used))
        };
        let (relation, names_used) = session.bind(bind).await?;
        Ok(Self { context: session.context.clone(), relation, names_used, files: None })
    }

    /// The provider, if the rows are just as they were loaded.
    pub fn files(&self) -> Option<&FileTable> {
        self.files.as_ref()
    }

    /// The columns that are not hidden.
    pub fn to_dataframe(&self) -> Result<DataFrame> {
        Session::new(&self.context)?.frame(self.relation.clone().into_plan()?)
    }

    /// Writes the rows to a table, in one commit. Columns are matched by name.
    pub async fn save(&self, target: SaveTarget<'_>, request: &SaveRequest) -> Result<()> {
        let mut attempts = 0;
        loop {
            let session = Session::new(&self.context)?;
            match execute(session.frame(self.plan_save(&session, target, request).await?)?).await {
                Err(error) if should_retry(&error, &mut attempts).await => {}
                done => return done.map(drop),
            }
        }
    }

    async fn plan_save(&self, session: &Session, target: SaveTarget<'_>, request: &SaveRequest) -> Result<LogicalPlan> {
        let options = WriteOptions::new(session, &request.options)?;
        let format = request.format.as_deref();
        let name = match target {
            SaveTarget::Path(path) => session.path_name(format, path)?,
            SaveTarget::Table(name) => parse_name(name)?,
        };
        let rows = |binder: &mut Binder<'_>| {
            binder.names_used = binder.names_used.max(self.names_used);
            Ok(self.relation.clone())
        };
        let place = Place::find(session, &name, format, None).await?;
        let if_exists = match request.mode {
            SaveMode::Overwrite if options.overwrites_schema => IfExists::Replace,
            SaveMode::Append | SaveMode::Overwrite if place.is_taken() => {
                let target = match session.target(&name, Access::default()).await {
                    Ok(target) => target,
                    Err(error) => return or_initialize(session, &name, Err(error)).await,
                };
                let partitioning = target.table.definition().partition_names();
                if !(request.partitioned_by.is_empty()
                    || request.partitioned_by.join(",").eq_ignore_ascii_case(&partitioning.join(",")))
                {
                    return Err(Error::request(
                        "DELTA_METADATA_MISMATCH",
                        format!("{target} is partitioned by [{}].", partitioning.join(", ")),
                    ));
                }
                let overwrite = request.mode == SaveMode::Overwrite;
                return Insertion {
                    target,
                    overwrite,
                    matching: &Matching::Name,
                    partition: &[],
                    options,
                    rows: &rows,
                }
                .plan(session)
                .await;
            }
            SaveMode::Ignore => IfExists::Keep,
            _ => IfExists::Fail,
        };
        let definition = Definition {
            partitioned_by: request.partitioned_by.iter().map(Partitioning::by).collect(),
            ..Definition::default()
        };
        Creation { place, if_exists, definition, rows: Some(&rows), options }.plan(session).await
    }
}
