//! Parses JSON records straight into columns.

use arrow::datatypes::{DataType, Fields};
use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_error::{Result, excerpt};
use inlet_json::{Lexer, Syntax, Token};
use inlet_values::{Column, Misread, Nested, NumberStyle, TextRules, same_name};

use super::flat::Flat;
use super::records::{Record, Records};
use crate::format::rows::Rows;
use crate::malformed::{Violation, json_string};
use crate::plan::Binding;

/// Adds records until the batch is full, and says whether more follow.
pub(super) fn fill(rows: &mut Rows<'_>, records: &mut Records) -> Result<bool> {
    let chunk = rows.chunk;
    let options = &rows.plan.options;
    let rules = Policy {
        strings: &options.rules,
        numbers: &TextRules { numbers: NumberStyle::DecimalDot, ..options.rules.clone() },
        drops_null_fields: rows.plan.binding == Binding::Inferred,
    };
    let mut keys = Vec::new();
    let mut flat = Flat::new(&chunk.text, rows.plan);
    // The longer the short cut keeps failing, the less often it is tried.
    let mut pause = 1;
    let mut wait = 0;
    while !rows.is_full() {
        if let Some(flat) = flat.as_mut().filter(|_| wait == 0) {
            let before = rows.count;
            if flat.fill(rows, records, rules.strings, rules.numbers) {
                continue;
            }
            pause = if rows.count - before < 8 { (pause * 2).min(512) } else { 1 };
            wait = pause;
        }
        wait -= usize::from(wait > 0);
        let read = |lexer: &mut Lexer<'_>| match options.variant_column {
            Some(_) => whole_record(lexer, rows, &rules),
            None => record(lexer, rows, &rules, &mut keys),
        };
        let text = match records.next(chunk, &options.json.dialect, read)? {
            None => return Ok(false),
            Some(Record::Read(text, ())) => text,
            Some(Record::Broken(text, reason)) => {
                rows.clear_row();
                rows.violations.push(Violation::record(reason));
                text
            }
        };
        rows.pad_row();
        rows.end_row(text)?;
    }
    Ok(true)
}

struct Policy<'a> {
    strings: &'a TextRules,
    /// A JSON number has a decimal dot in every locale.
    numbers: &'a TextRules,
    /// Inference may have left out a field that never has a value.
    drops_null_fields: bool,
}

/// The key that the last record had in some position, which the next very likely has there too.
#[derive(Default)]
struct Key<'a> {
    /// With its quotes and colon.
    spelling: Vec<u8>,
    name: String,
    columns: &'a [usize],
}

fn whole_record(lexer: &mut Lexer<'_>, rows: &mut Rows<'_>, rules: &Policy<'_>) -> Syntax<()> {
    let name = rows.plan.columns[0].source.name();
    value(lexer, &mut rows.columns[0], name, rules, &mut rows.violations)
}

#[inline]
fn record<'a>(lexer: &mut Lexer<'_>, rows: &mut Rows<'a>, rules: &Policy<'_>, keys: &mut Vec<Key<'a>>) -> Syntax<()> {
    match lexer.token()? {
        Token::Object => {}
        other => return Err(format!("a record must be an object, but this is {}", excerpt(&lexer.json(other)?)).into()),
    }
    let mut position = 0;
    while let Some((name, is_likely)) = lexer.key(position == 0, keys.get(position).map_or(&[], |key| &key.spelling))? {
        if !is_likely {
            let name = String::from_utf8_lossy(&name).into_owned();
            keys.resize_with(keys.len().max(position + 1), Key::default);
            keys[position] = Key {
                spelling: format!("{}:", json_string(&name)).into_bytes(),
                columns: rows.plan.columns_fed_by(&name),
                name,
            };
        }
        let key = &keys[position];
        let start = lexer.at;
        let known_violations = rows.violations.len();
        position += 1;
        match key.columns.first() {
            None => rows.violations.extend(unknown_field(lexer, &key.name, rules)?),
            Some(&first) if rows.columns[first].rows() > rows.count => {
                rows.violations.push(repeated_key(lexer, &key.name)?)
            }
            Some(_) => {
                for &column in key.columns {
                    lexer.at = start;
                    value(lexer, &mut rows.columns[column], &key.name, rules, &mut rows.violations)?;
                }
            }
        }
        if rows.violations.len() > known_violations {
            // Whatever did not fit inside a field, the whole field is what is rescued.
            lexer.at = start;
            let json = lexer.token().and_then(|token| lexer.json(token))?;
            let inside = rows.violations.split_off(known_violations);
            rows.violations.extend(inside.into_iter().map(|violation| violation.rescued_as(&key.name, json.clone())));
        }
    }
    Ok(())
}

#[cold]
fn unknown_field(lexer: &mut Lexer<'_>, name: &str, rules: &Policy<'_>) -> Syntax<Option<Violation>> {
    let json = lexer.token().and_then(|token| lexer.json(token))?;
    let is_empty = json == "null" || (rules.drops_null_fields && matches!(json.as_str(), "[]" | "{}"));
    Ok((!is_empty).then(|| Violation::unknown_field(name, json)))
}

#[cold]
fn repeated_key(lexer: &mut Lexer<'_>, name: &str) -> Syntax<Violation> {
    let json = lexer.token().and_then(|token| lexer.json(token))?;
    Ok(Violation::record(format!(
        "the key `{name}` appears twice, in some letter case, the second time with {}",
        excerpt(&json)
    )))
}

/// Adds exactly one value to `column`: NULL if it does not fit.
#[inline(always)]
fn value(
    lexer: &mut Lexer<'_>,
    column: &mut Column,
    name: &str,
    rules: &Policy<'_>,
    violations: &mut Vec<Violation>,
) -> Syntax<()> {
    if column.holds_variants() {
        return variant(lexer, column, name, violations);
    }
    let (text, outcome) = match lexer.token()? {
        Token::Null => {
            column.push_null();
            return Ok(());
        }
        Token::String(text) => {
            let outcome = match column.data_type() {
                DataType::Binary => BASE64_STANDARD
                    .decode(&text)
                    .map_err(|_| Misread::Invalid)
                    .and_then(|bytes| column.push_text(&bytes, rules.strings)),
                _ => column.push_text(&text, rules.strings),
            };
            (text, outcome)
        }
        Token::Number(text) => (
            text.into(),
            match column.data_type() {
                DataType::Timestamp(..) if rules.numbers.timestamp_format.is_none() => column.push_epoch_seconds(text),
                _ => column.push_text(text, rules.numbers),
            },
        ),
        Token::Boolean(text) => (text.into(), column.push_text(text, rules.numbers)),
        container => return nested(lexer, container, column, name, rules, violations),
    };
    if let Err(misread) = outcome {
        column.push_null();
        violations.extend(
            (!text.trim_ascii().is_empty()).then(|| Violation::value(name, column.data_type(), &text, misread)),
        );
    }
    Ok(())
}

fn variant(lexer: &mut Lexer<'_>, column: &mut Column, name: &str, violations: &mut Vec<Violation>) -> Syntax<()> {
    if let Err(error) = column.push_json_variant(lexer)? {
        column.push_null();
        violations.push(Violation::record(format!("column `{name}`: {}", error.message().trim_end_matches('.'))));
    }
    Ok(())
}

fn nested(
    lexer: &mut Lexer<'_>,
    token: Token<'_>,
    column: &mut Column,
    name: &str,
    rules: &Policy<'_>,
    violations: &mut Vec<Violation>,
) -> Syntax<()> {
    let row = column.rows();
    let mut is_first = true;
    match (token, column.nested()) {
        (Token::Object, Nested::Struct(fields, children)) => {
            let mut likely = 0;
            while let Some((key, _)) = lexer.key(std::mem::take(&mut is_first), &[])? {
                match find_child(fields, &key, likely) {
                    None => violations.extend(unknown_field(
                        lexer,
                        &format!("{name}.{}", String::from_utf8_lossy(&key)),
                        rules,
                    )?),
                    Some(child) if children[child].rows() > row => {
                        violations.push(repeated_key(lexer, fields[child].name())?)
                    }
                    Some(child) => {
                        value(lexer, &mut children[child], fields[child].name(), rules, violations)?;
                        likely = child + 1;
                    }
                }
            }
            children.iter_mut().filter(|child| child.rows() == row).for_each(Column::push_null);
        }
        (Token::Object, Nested::Map(keys, values)) => {
            let mut seen = std::collections::HashSet::new();
            while let Some((key, _)) = lexer.key(std::mem::take(&mut is_first), &[])? {
                if !seen.insert(key.clone()) {
                    violations.push(repeated_key(lexer, &String::from_utf8_lossy(&key))?);
                } else if let Err(misread) = keys.push_text(&key, rules.strings) {
                    violations.push(Violation::value(name, keys.data_type(), &key, misread));
                    lexer.token().and_then(|token| lexer.json(token))?;
                } else {
                    value(lexer, values, name, rules, violations)?;
                }
            }
        }
        (Token::Array, Nested::List(elements)) => {
            while lexer.has_element(std::mem::take(&mut is_first))? {
                value(lexer, elements, name, rules, violations)?;
            }
        }
        (token, _) => {
            let json = lexer.json(token)?;
            if *column.data_type() != DataType::Utf8 || column.push_text(json.as_bytes(), rules.strings).is_err() {
                column.push_null();
                violations.push(Violation::value(name, column.data_type(), json.as_bytes(), Misread::Invalid));
            }
            return Ok(());
        }
    }
    column.close_nested();
    Ok(())
}

fn find_child(fields: &Fields, key: &[u8], likely: usize) -> Option<usize> {
    let is_exact = |child: &usize| fields.get(*child).is_some_and(|field| field.name().as_bytes() == key);
    let exact = Some(likely).filter(is_exact).or_else(|| (0..fields.len()).find(is_exact));
    exact.or_else(|| fields.iter().position(|field| same_name(field.name(), &String::from_utf8_lossy(key))))
}
