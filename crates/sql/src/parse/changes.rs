//! `DELETE`, `UPDATE`, `MERGE`, `TRUNCATE`, `RESTORE`, `OPTIMIZE`, `REORG`, `VACUUM`, `CONVERT` and `UNDROP`.

use inlet_error::Error;
use inlet_plan::{
    Convert, Cte, Expr, Matched, Merge, MergeClause, MergeValues, Modify, Name, Optimize, Statement, Target, Undrop,
    Vacuum,
};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::refusals::LEAVE_IT_OUT;
use super::table;

/// `DELETE`, `UPDATE` or `MERGE`, with the CTEs that came before it.
pub(super) fn of_rows(cursor: &mut Cursor, ctes: &[Cte]) -> Parsed<Option<Statement>> {
    Ok(Some(if cursor.take("DELETE FROM") {
        let target = target(cursor)?;
        modify(cursor, ctes, target, Vec::new())?
    } else if cursor.take("UPDATE") {
        let target = target(cursor)?;
        cursor.expect("SET")?;
        let assignments = cursor.separated(assignment)?;
        cursor.decline_as(&["FROM"], "UPDATE ... FROM", "Use MERGE INTO.")?;
        modify(cursor, ctes, target, assignments)?
    } else if cursor.take("MERGE") {
        merge(cursor, ctes)?
    } else {
        return Ok(None);
    }))
}

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    Ok(Some(if cursor.take("TRUNCATE TABLE") {
        let table = cursor.name()?;
        cursor.decline_as(&["PARTITION"], "TRUNCATE of a partition", "Use DELETE FROM ... WHERE.")?;
        Statement::Truncate(table)
    } else if cursor.take("RESTORE") {
        cursor.take("TABLE");
        let table = cursor.name()?;
        cursor.take("TO");
        let Some(state) = cursor.time_travel()? else { return cursor.expected("VERSION AS OF or TIMESTAMP AS OF") };
        Statement::Restore(table, state)
    } else if cursor.take("OPTIMIZE") {
        Statement::Optimize(Box::new(optimize(cursor)?))
    } else if cursor.take("REORG") {
        Statement::Optimize(Box::new(reorg(cursor)?))
    } else if cursor.take("CONVERT TO DELTA") {
        Statement::Convert(convert(cursor)?)
    } else if cursor.take("UNDROP TABLE WITH ID") {
        Statement::Undrop(Undrop::WithId(cursor.string()?))
    } else if cursor.take("UNDROP TABLE") || cursor.take("UNDROP MATERIALIZED VIEW") {
        Statement::Undrop(Undrop::Named(cursor.name()?))
    } else if cursor.take("VACUUM") {
        Statement::Vacuum(vacuum(cursor)?)
    } else {
        return Ok(None);
    }))
}

fn name_or_path(cursor: &mut Cursor) -> Parsed<Name> {
    let anchored = |path: String| if path.contains('/') { path } else { format!("./{path}") };
    cursor.string().map(|path| Name(vec!["delta".to_owned(), anchored(path)])).or_else(|_| cursor.name())
}

fn target(cursor: &mut Cursor) -> Parsed<Target> {
    let table = cursor.name()?;
    let has_alias = cursor.take("AS")
        || !(cursor.sees(&Token::EOF) || ["WHERE", "SET", "USING"].iter().any(|word| cursor.sees_words(word)));
    Ok(Target { table, alias: has_alias.then(|| cursor.identifier()).transpose()? })
}

fn modify(cursor: &mut Cursor, ctes: &[Cte], target: Target, assignments: Vec<(Name, Expr)>) -> Parsed<Statement> {
    let condition = cursor.take("WHERE").then(|| cursor.predicate()).transpose()?;
    Ok(Statement::Modify(Box::new(Modify { ctes: ctes.to_vec(), target, assignments, condition })))
}

fn assignment(cursor: &mut Cursor) -> Parsed<(Name, Expr)> {
    let name = cursor.name()?;
    if !cursor.parser.consume_token(&Token::DoubleEq) {
        cursor.parser.expect_token(&Token::Eq)?;
    }
    Ok((name, cursor.expression()?))
}

fn merge(cursor: &mut Cursor, ctes: &[Cte]) -> Parsed<Statement> {
    let evolves_schema = cursor.take("WITH SCHEMA EVOLUTION");
    cursor.expect("INTO")?;
    let target = target(cursor)?;
    cursor.expect("USING")?;
    let source = cursor.source()?;
    cursor.expect("ON")?;
    let on = cursor.predicate()?;
    let mut clauses = Vec::<MergeClause>::new();
    while clauses.is_empty() || cursor.sees_words("WHEN") {
        let next = clause(cursor)?;
        if clauses.iter().any(|earlier| earlier.matched == next.matched && earlier.condition.is_none()) {
            let message = "Among the WHEN clauses of one kind, only the last may be without a condition.";
            return Err(Error::request("NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION", message).into());
        }
        clauses.push(next);
    }
    Ok(Statement::Merge(Box::new(Merge { ctes: ctes.to_vec(), target, evolves_schema, source, on, clauses })))
}

fn clause(cursor: &mut Cursor) -> Parsed<MergeClause> {
    cursor.expect("WHEN")?;
    let matched = if cursor.take("NOT MATCHED BY SOURCE") {
        Matched::OnlyTarget
    } else if cursor.take("NOT MATCHED BY TARGET") || cursor.take("NOT MATCHED") {
        Matched::OnlySource
    } else {
        cursor.expect("MATCHED").map(|()| Matched::Both)?
    };
    let condition = cursor.take("AND").then(|| cursor.expression()).transpose()?;
    cursor.expect("THEN")?;
    if matched != Matched::OnlySource && cursor.take("DELETE") {
        return Ok(MergeClause { matched, condition, values: None });
    }
    cursor.expect(if matched == Matched::OnlySource { "INSERT" } else { "UPDATE SET" })?;
    let values = if matched != Matched::OnlyTarget && cursor.parser.consume_token(&Token::Mul) {
        MergeValues::AllExcept(if cursor.take("EXCEPT") { cursor.bracketed(Cursor::identifier)? } else { Vec::new() })
    } else if matched == Matched::OnlySource {
        let names = cursor.bracketed(Cursor::name)?;
        cursor.expect("VALUES")?;
        let values = cursor.bracketed(Cursor::expression)?;
        if names.len() != values.len() {
            let message = format!("INSERT names {} columns, but gives {} values.", names.len(), values.len());
            return Err(Error::request("INSERT_COLUMN_ARITY_MISMATCH", message).into());
        }
        MergeValues::Listed(names.into_iter().zip(values).collect())
    } else {
        MergeValues::Listed(cursor.separated(assignment)?)
    };
    Ok(MergeClause { matched, condition, values: Some(values) })
}

fn optimize(cursor: &mut Cursor) -> Parsed<Optimize> {
    let table = name_or_path(cursor)?;
    let is_full = cursor.take("FULL");
    let condition = cursor.take("WHERE").then(|| cursor.normalized_predicate()).transpose()?;
    let z_order = if cursor.take("ZORDER BY") { cursor.list(table::dotted_name)? } else { Vec::new() };
    Ok(Optimize { table, is_full, purges: false, condition, z_order })
}

fn reorg(cursor: &mut Cursor) -> Parsed<Optimize> {
    cursor.take("TABLE");
    let table = name_or_path(cursor)?;
    let condition = cursor.take("WHERE").then(|| cursor.normalized_predicate()).transpose()?;
    cursor.expect("APPLY")?;
    cursor.in_brackets(|cursor| {
        cursor.decline(&["UPGRADE UNIFORM"], "Make a DEEP CLONE with the properties of UniForm.")?;
        cursor.expect("PURGE")
    })?;
    Ok(Optimize { table, is_full: false, purges: true, condition, z_order: Vec::new() })
}

/// Counts and bounds cost nothing beside reading the footers, so `NO STATISTICS` changes nothing.
fn convert(cursor: &mut Cursor) -> Parsed<Convert> {
    let table = cursor.name()?;
    cursor.take("NO STATISTICS");
    let partitioned_by = if cursor.take("PARTITIONED BY") { cursor.bracketed(table::column)? } else { Vec::new() };
    Ok(Convert { table, partitioned_by })
}

fn vacuum(cursor: &mut Cursor) -> Parsed<Vacuum> {
    let table = name_or_path(cursor)?;
    let mut hours = None;
    let mut dry_run = None;
    let retained = |cursor: &mut Cursor| {
        let hours = cursor.number("a number of hours")?;
        cursor.expect("HOURS").map(|()| hours)
    };
    while cursor.take("FULL")
        || cursor.once("RETAIN", &mut hours, retained)?
        || cursor.once("DRY RUN", &mut dry_run, |_| Ok(()))?
    {}
    cursor.decline(&["LITE", "USING INVENTORY"], LEAVE_IT_OUT)?;
    Ok(Vacuum { table, hours, is_dry_run: dry_run.is_some() })
}
