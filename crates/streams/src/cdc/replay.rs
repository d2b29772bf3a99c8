//! The query that turns a key's events into its rows. Of the user's text it holds only names, each quoted.

use inlet_plan::Cdc;
use inlet_sql::quote_name;
use inlet_table::{Column, Definition};
use inlet_values::{same_name, type_name};

/// How the names start of the columns and tables below.
pub(super) const OWN_PREFIX: &str = "__cdc_";
pub(super) const SEQUENCE: &str = "__cdc_sequence";
pub(super) const DELETE: &str = "__cdc_delete";
pub(super) const TRUNCATE: &str = "__cdc_truncate";
pub(super) const ALL: &str = "__cdc_all";
pub(super) const NEW: &str = "__cdc_new";
pub(super) const START: &str = "__START_AT";
pub(super) const END: &str = "__END_AT";

pub(super) struct Replay<'a> {
    cdc: &'a Cdc,
    keys: Vec<String>,
    others: Vec<&'a Column>,
    /// Whether every key is computed anew, and not only those that have new events.
    is_whole: bool,
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

impl<'a> Replay<'a> {
    pub fn new(cdc: &'a Cdc, events: &'a Definition, is_whole: bool) -> Self {
        let is_other = |column: &&Column| {
            !column.name.starts_with(OWN_PREFIX) && !cdc.keys.iter().any(|key| same_name(key, &column.name))
        };
        Self {
            cdc,
            keys: cdc.keys.iter().map(|key| quote_name(key)).collect(),
            others: events.columns.iter().filter(is_other).collect(),
            is_whole,
        }
    }

    /// The condition that a row of `table` has the key of a new event.
    pub fn has_new_events(&self, table: &str) -> String {
        let equalities: Vec<_> = self.keys.iter().map(|key| format!("{NEW}.{key} <=> {table}.{key}")).collect();
        format!("EXISTS (SELECT 1 FROM {NEW} WHERE {})", equalities.join(" AND "))
    }

    pub fn rows(&self) -> String {
        let keys = self.keys.join(", ");
        let others = || self.others.iter().map(|column| quote_name(&column.name));
        let values = list(self.keys.iter().cloned().chain(others()));
        let in_order = format!("PARTITION BY {keys} ORDER BY {SEQUENCE}");
        let is_wanted = if self.is_whole { "true".to_owned() } else { self.has_new_events(ALL) };
        // A delete has no values, and the events after it start afresh.
        let filled = others().map(|name| match self.cdc.ignores_nulls {
            true => format!("last_value(if({DELETE}, NULL, {name})) IGNORE NULLS OVER (PARTITION BY {keys}, __cdc_life ORDER BY {SEQUENCE} ROWS UNBOUNDED PRECEDING) AS {name}"),
            false => name,
        });
        // Of events with one key and sequence a delete wins, and then the values decide, so that their arrival does
        // not.
        let events = format!(
            "WITH cut AS (SELECT {SEQUENCE} AS __cdc_cut FROM {ALL} WHERE {TRUNCATE} ORDER BY 1 DESC LIMIT 1),
             wanted AS (SELECT * FROM {ALL} WHERE NOT {TRUNCATE} AND {is_wanted}),
             single AS (
                 SELECT wanted.* FROM wanted LEFT JOIN cut ON true WHERE __cdc_cut IS NULL OR {SEQUENCE} > __cdc_cut
                 QUALIFY row_number() OVER (PARTITION BY {keys}, {SEQUENCE} ORDER BY {DELETE} DESC, to_json(struct({values}))) = 1),
             lives AS (SELECT *, sum(int({DELETE})) OVER ({in_order} ROWS UNBOUNDED PRECEDING) AS __cdc_life FROM single),
             events AS (SELECT {}, {SEQUENCE}, {DELETE} FROM lives)",
            list(self.keys.iter().cloned().chain(filled))
        );
        let Some(tracked) = &self.cdc.history else {
            return format!(
                "{events} SELECT {values} FROM events QUALIFY row_number() OVER ({in_order} DESC) = 1 AND NOT {DELETE}"
            );
        };
        let has_changed = self.others.iter().filter(|column| super::is_chosen(tracked, &column.name)).map(|column| {
            let is_comparable = !["map<", "variant"].iter().any(|kind| type_name(&column.data_type).contains(kind));
            let value = if is_comparable {
                quote_name(&column.name)
            } else {
                format!("to_json(struct({}))", quote_name(&column.name))
            };
            format!(" OR NOT ({value} <=> lag({value}) OVER ({in_order}))")
        });
        format!(
            "{events},
             opened AS (SELECT *, {DELETE} OR coalesce(lag({DELETE}) OVER ({in_order}), true){} AS __cdc_opens FROM events),
             versions AS (
                 SELECT *, last_value(if(__cdc_opens, {SEQUENCE}, NULL)) IGNORE NULLS OVER ({in_order} ROWS UNBOUNDED PRECEDING) AS {START},
                        lead({SEQUENCE}) OVER ({in_order}) AS {END}, coalesce(lead(__cdc_opens) OVER ({in_order}), true) AS __cdc_closes
                 FROM opened)
             SELECT {values}, {START}, {END} FROM versions WHERE __cdc_closes AND NOT {DELETE}",
            has_changed.collect::<String>()
        )
    }
}
