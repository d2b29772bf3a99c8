//! `inlet comments suggest`.

mod model;

use clap::{Args, Subcommand};
use inlet::{Error, Result, Session, quote_name, quote_string};
use serde_json::{Value, json};

use self::model::Model;

use crate::shell::Shell;

/// How many columns one request asks about.
const COLUMNS_AT_ONCE: usize = 40;
const MAX_SAMPLE_LENGTH: usize = 200;

#[derive(Clone, Subcommand)]
pub enum Action {
    /// Ask a model for the comments that a table lacks, and print them as statements. Any key comes from
    /// $INLET_MODEL_KEY
    Suggest(Suggest),
}

#[derive(Clone, Args)]
pub struct Suggest {
    /// The table
    table: String,
    /// An OpenAI-compatible API, such as http://localhost:11434/v1
    #[arg(long, value_name = "URL", env = "INLET_MODEL_ENDPOINT", hide_env_values = true)]
    endpoint: Option<String>,
    /// The model's name there
    #[arg(long, value_name = "NAME", env = "INLET_MODEL")]
    model: Option<String>,
    /// Send this many of the table's rows too
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    sample_rows: u8,
    /// Run the statements too
    #[arg(long)]
    apply: bool,
}

type Row = Vec<Option<String>>;

async fn rows(session: &Session, sql: &str) -> Result<Vec<Row>> {
    let printer = session.printer();
    let mut rows = Vec::new();
    for batch in session.sql(sql).await?.collect().await? {
        for row in 0..batch.num_rows() {
            rows.push(batch.columns().iter().map(|column| printer.text(column, row)).collect::<Result<_>>()?);
        }
    }
    Ok(rows)
}

struct Described {
    comment: Option<String>,
    /// Each one's name, type and comment.
    columns: Vec<[Option<String>; 3]>,
}

impl Described {
    async fn read(session: &Session, table: &str) -> Result<Self> {
        let comment = rows(session, &format!("SELECT nullif(description, '') FROM (DESCRIBE DETAIL {table})"))
            .await?
            .concat()
            .pop()
            .flatten();
        let width = session.sql(&format!("SELECT * FROM {table}")).await?.schema().fields().len();
        let columns = rows(session, &format!("DESCRIBE TABLE {table}"))
            .await?
            .into_iter()
            .take(width)
            .filter_map(|row| row.try_into().ok());
        Ok(Self { comment, columns: columns.collect() })
    }

    fn uncommented(&self) -> Vec<&str> {
        self.columns
            .iter()
            .filter(|[.., comment]| comment.as_deref().is_none_or(str::is_empty))
            .filter_map(|[name, ..]| name.as_deref())
            .collect()
    }
}

pub async fn run(shell: Shell, Action::Suggest(suggest): Action) -> Result<()> {
    let unset = || {
        Error::request(
            "MODEL_NOT_CONFIGURED",
            "Give --endpoint and --model, or set INLET_MODEL_ENDPOINT and INLET_MODEL. Nothing was sent.",
        )
    };
    let model = suggest
        .endpoint
        .as_deref()
        .zip(suggest.model.as_deref())
        .ok_or_else(unset)
        .and_then(|(endpoint, name)| Model::new(endpoint, name))?;
    let session = &shell.session;
    let table = inlet::parse_name(&suggest.table)?.0.iter().map(|part| quote_name(part)).collect::<Vec<_>>().join(".");
    let described = Described::read(session, &table).await?;
    let columns: Value =
        described.columns.iter().map(|[name, data_type, _]| json!({ "name": name, "type": data_type })).collect();
    let mut facts = json!({ "table": table, "columns": columns });
    if suggest.sample_rows > 0 {
        let short = |row: &Row| {
            row.iter()
                .map(|value| value.as_ref().map(|text| text.chars().take(MAX_SAMPLE_LENGTH).collect::<String>()))
                .collect::<Value>()
        };
        facts["sample_rows"] = rows(session, &format!("SELECT * FROM {table} LIMIT {}", suggest.sample_rows))
            .await?
            .iter()
            .map(short)
            .collect();
    }
    let wanted = described.uncommented();
    let mut wants_table = described.comment.is_none();
    let mut comments = Vec::new();
    for columns in wanted.chunks(COLUMNS_AT_ONCE).chain((wanted.is_empty() && wants_table).then_some(&[][..])) {
        comments.extend(model.suggest(&facts, std::mem::take(&mut wants_table), columns).await?);
    }

    // A model is slow, and someone may have been quicker.
    let now = Described::read(session, &table).await?;
    comments.retain(|(column, _)| {
        column.as_deref().map_or(now.comment.is_none(), |column| now.uncommented().contains(&column))
    });
    if comments.is_empty() {
        shell.reporter.line(&format!("{table} lacks no comment."));
    }
    for (column, comment) in comments {
        let object =
            column.map_or(format!("TABLE {table}"), |column| format!("COLUMN {table}.{}", quote_name(&column)));
        let statement = format!("COMMENT ON {object} IS {};", quote_string(&comment));
        crate::output::print(&format!("{statement}\n"))?;
        if suggest.apply {
            session.sql(&statement).await?;
        }
    }
    Ok(())
}
