//! The statements and clauses that tune a table on Databricks, and change no row: statistics, caches, indexes and
//! schedules.

use inlet_plan::{Alter, Alteration, Name, Needless, ObjectKind, Remark, Statement};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};

const NO_STATISTICS: &str = "No statistics are computed: inlet uses those that each write keeps.";
const NO_CACHE: &str = "Nothing is cached: each query reads its tables anew.";
pub(super) const NO_PARTITIONS: &str = "Nothing is repaired: each query finds a table's partitions anew.";

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    Ok(Some(if cursor.take("ANALYZE") {
        analyze(cursor)?
    } else if cursor.take("CACHE TABLE") || cursor.take("CACHE LAZY TABLE") {
        let table = cursor.name()?;
        cursor.take("OPTIONS").then(|| cursor.pairs()).transpose()?;
        cursor.decline_as(&["AS", "SELECT"], "CACHE TABLE of a query", "Use CREATE TEMPORARY VIEW or CREATE TABLE.")?;
        needless(Some(table), NO_CACHE)
    } else if cursor.take("UNCACHE TABLE") {
        let may_be_missing = cursor.take("IF EXISTS");
        needless(Some(cursor.name()?).filter(|_| !may_be_missing), NO_CACHE)
    } else if cursor.take("CACHE") {
        cursor.query().map(|_| needless(None, NO_CACHE))?
    } else if cursor.take("CLEAR CACHE") {
        needless(None, NO_CACHE)
    } else if cursor.take("MSCK REPAIR TABLE") || cursor.take("REPAIR TABLE") {
        let table = cursor.name()?;
        let _ = ["ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS"].iter().any(|words| cursor.take(words));
        needless(Some(table), NO_PARTITIONS)
    } else if cursor.take("CREATE BLOOMFILTER INDEX ON") {
        bloom_filters(cursor, true)?
    } else if cursor.take("DROP BLOOMFILTER INDEX ON") {
        bloom_filters(cursor, false)?
    } else {
        return Ok(None);
    }))
}

pub(super) fn needless(table: Option<Name>, reason: &'static str) -> Statement {
    Statement::Needless(Needless { table, columns: Vec::new(), reason })
}

fn analyze(cursor: &mut Cursor) -> Parsed<Statement> {
    let table = if cursor.take("TABLES") {
        (cursor.take("IN") || cursor.take("FROM")).then(|| cursor.name()).transpose()?;
        None
    } else {
        cursor.expect("TABLE")?;
        Some(cursor.name()?)
    };
    cursor.take("PARTITION").then(|| cursor.bracketed(Cursor::expression)).transpose()?;
    if !cursor.take("COMPUTE DELTA STATISTICS") {
        cursor.expect("COMPUTE STATISTICS")?;
    }
    let is_of_some = !(cursor.take("NOSCAN") || cursor.take("FOR ALL COLUMNS")) && cursor.take("FOR COLUMNS");
    let columns = if is_of_some { cursor.separated(Cursor::identifier)? } else { Vec::new() };
    Ok(Statement::Needless(Needless { table, columns, reason: NO_STATISTICS }))
}

fn bloom_filters(cursor: &mut Cursor, are_new: bool) -> Parsed<Statement> {
    cursor.take("TABLE");
    let name = cursor.name()?;
    let options = |cursor: &mut Cursor| match are_new && cursor.take("OPTIONS") {
        true => cursor.with_text(Cursor::pairs).map(|(_, text)| Some(text)),
        false => Ok(None),
    };
    let change = if !are_new && cursor.sees(&Token::EOF) {
        Alteration::DropBloomFilters
    } else {
        cursor.expect("FOR COLUMNS")?;
        let columns = cursor.bracketed(|cursor| Ok((cursor.identifier()?, options(cursor)?)))?;
        let shared = are_new.then_some(options(cursor)?.unwrap_or_default());
        let filter = |(column, own): (String, Option<String>)| (Remark::BloomFilter(column), own.or(shared.clone()));
        Alteration::Remarks(columns.into_iter().map(filter).collect())
    };
    Ok(Statement::Alter(Box::new(Alter { kind: ObjectKind::Table, name, change })))
}

/// The text of a schedule, if one comes next.
pub(super) fn schedule(cursor: &mut Cursor) -> Parsed<Option<String>> {
    if cursor.take("SCHEDULE") {
        cursor.take("REFRESH");
    } else if !cursor.sees_words("TRIGGER ON UPDATE") {
        return Ok(None);
    }
    Ok(Some(cursor.with_text(timing)?.1))
}

fn timing(cursor: &mut Cursor) -> Parsed<()> {
    if cursor.take("CRON") {
        cursor.string()?;
        cursor.take("AT TIME ZONE").then(|| cursor.string()).transpose()?;
    } else if cursor.take("TRIGGER ON UPDATE") {
        cursor.take("AT MOST EVERY").then(|| cursor.expression()).transpose()?;
    } else if cursor.take("EVERY") {
        cursor.number::<u32>("a number")?;
        if !["HOUR", "HOURS", "DAY", "DAYS", "WEEK", "WEEKS"].iter().any(|unit| cursor.take(unit)) {
            return cursor.expected("HOURS, DAYS or WEEKS");
        }
    } else {
        return cursor.expected("EVERY or CRON");
    }
    Ok(())
}

/// A change to what is only kept, if one comes next in an `ALTER`.
pub(super) fn remark(cursor: &mut Cursor) -> Parsed<Option<(Remark, Option<String>)>> {
    let optimization = [
        ("ENABLE PREDICTIVE OPTIMIZATION", Some("ENABLE")),
        ("DISABLE PREDICTIVE OPTIMIZATION", Some("DISABLE")),
        ("INHERIT PREDICTIVE OPTIMIZATION", None),
    ];
    let sets_schedule = ["ADD SCHEDULE", "ALTER SCHEDULE", "ADD TRIGGER", "ALTER TRIGGER"];
    Ok(Some(if let Some(state) = cursor.one_of(&optimization) {
        (Remark::PredictiveOptimization, state.map(str::to_owned))
    } else if cursor.take("CLUSTER BY AUTO") {
        (Remark::AutoClustering, Some("true".to_owned()))
    } else if cursor.take("DROP SCHEDULE") {
        (Remark::Schedule, None)
    } else if sets_schedule.iter().any(|words| cursor.sees_words(words)) {
        cursor.parser.advance_token();
        (Remark::Schedule, Some(schedule(cursor)?.map_or_else(|| cursor.expected("TRIGGER ON UPDATE"), Ok)?))
    } else {
        return Ok(None);
    }))
}
