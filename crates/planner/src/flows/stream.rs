//! A stream that a program builds, in the shape of Spark's.

use std::sync::Arc;

use datafusion::execution::context::SessionContext;
use inlet_error::{Error, Result, suggestion};
use inlet_files::FileFormat;
use inlet_sql::{Name, Pairs, parse_expression, parse_name, parse_select_item};
use inlet_table::Partitioning;

use super::flow::{Flow, Query};
use super::options::without_prefix;
use super::{Checkpoint, Target};
use crate::SaveTarget;
use crate::bind::{Stream, take_option};
use crate::session::Session;

/// The rows of a stream. Nothing is read until it runs.
#[derive(Clone)]
pub struct StreamRows {
    session: Session,
    query: Query,
}

/// How a stream is written.
#[derive(Debug, Clone, Default)]
pub struct StreamRequest {
    /// The table format, if not the default.
    pub format: Option<String>,
    /// The partition columns of a new table.
    pub partitioned_by: Vec<String>,
    /// The writer options.
    pub options: Pairs,
}

impl StreamRows {
    /// The files at a path if `format` is `cloudFiles`, and else the table there.
    pub fn load(context: &SessionContext, format: &str, path: &str, options: &Pairs) -> Result<Self> {
        let session = Session::new(context)?;
        if !format.eq_ignore_ascii_case("cloudFiles") {
            return Self::of_table(session.path_name(Some(format), path)?, session, options.clone());
        }
        let given = |name: &str| {
            options.iter().find(|(key, _)| without_prefix(key).eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        let format = FileFormat::named(
            given("format")
                .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", "The option `cloudFiles.format` is needed."))?,
        )?
        .name();
        // Here Auto Loader's defaults are not those of `read_files`.
        let defaults = [
            ("header", format == "csv"),
            ("inferColumnTypes", ["csv", "json", "xml"].contains(&format) && given("inferSchema").is_none()),
        ];
        let defaults = defaults
            .into_iter()
            .filter(|(name, applies)| *applies && given(name).is_none())
            .map(|(name, _)| (name.to_owned(), "false".to_owned()));
        Ok(Self::of(
            session,
            Stream::Files { path: path.to_owned(), options: options.iter().cloned().chain(defaults).collect() },
        ))
    }

    /// The rows that a table gains.
    pub fn table(context: &SessionContext, name: &str, options: &Pairs) -> Result<Self> {
        Self::of_table(parse_name(name)?, Session::new(context)?, options.clone())
    }

    fn of_table(name: Name, session: Session, mut options: Pairs) -> Result<Self> {
        let skips_changes =
            take_option(&mut options, "skipChangeCommits").is_some_and(|skips| skips.eq_ignore_ascii_case("true"));
        if let Some((key, _)) = options.first() {
            return Err(Error::unsupported(format!("The option `{key}` for streaming a table")));
        }
        let home = session.settings.home.clone();
        Ok(Self::of(session, Stream::Table { name, home, skips_changes }))
    }

    fn of(session: Session, stream: Stream) -> Self {
        Self { session, query: Arc::new(move |binder| binder.streamed(stream.clone())) }
    }

    /// Computes new columns, each given as an item of a select list.
    pub fn select(self, items: &[&str]) -> Result<Self> {
        let items = items.iter().map(|item| parse_select_item(item)).collect::<Result<Vec<_>>>()?;
        let input = self.query;
        Ok(Self {
            query: Arc::new(move |binder| input(binder).and_then(|rows| binder.select_items(rows, &items))),
            ..self
        })
    }

    /// Keeps the rows that meet a SQL condition.
    pub fn filter(self, condition: &str) -> Result<Self> {
        let condition = parse_expression(condition)?;
        let input = self.query;
        Ok(Self {
            query: Arc::new(move |binder| input(binder).and_then(|rows| binder.filter(rows, &condition))),
            ..self
        })
    }

    /// The table that the rows are appended to. It makes the checkpoint if there is none.
    pub async fn into_target(self, table: SaveTarget<'_>, request: StreamRequest) -> Result<Target> {
        const NAMES: [&str; 3] = ["checkpointLocation", "userMetadata", "mergeSchema"];
        let Self { session, query } = self;
        let StreamRequest { format, partitioned_by, mut options } = request;
        let [checkpoint, user_metadata, merges_schema] = NAMES.map(|name| take_option(&mut options, name));
        if let Some((key, _)) = options.first() {
            return Err(Error::request(
                "UNKNOWN_OPTION",
                format!("There is no option `{key}` for writing a stream.{}", suggestion(key, NAMES)),
            ));
        } else if merges_schema.is_some_and(|merges| !merges.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported("`mergeSchema` other than true, rather than a `schemaEvolutionMode`,"));
        }
        let name = match table {
            SaveTarget::Path(path) => session.path_name(format.as_deref(), path)?,
            SaveTarget::Table(name) => Name(session.table_name(&parse_name(name)?)?.parts().map(str::to_owned).into()),
        };
        let checkpoint = checkpoint
            .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", "A stream needs the option `checkpointLocation`."))?;
        let checkpoint = Checkpoint::open(&session, &checkpoint, name.0.clone()).await?;
        let mut target = Target { user_metadata, ..Target::new(&session, name, format) };
        target.declared.partitioned_by = partitioned_by.iter().map(Partitioning::by).collect();
        target.flows.push(Flow::new(target.session.clone(), &checkpoint.id, query));
        Ok(target)
    }
}
