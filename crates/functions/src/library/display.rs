//! Text for people to read.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};

use crate::call::Call;
use crate::call::Want::{Int, Same, Text};
use crate::coerce::mismatch;
use crate::memo::Memo;
use crate::row::Row;
use crate::{Function, Typed};

/// Java's formatter shows no more decimals of a double.
const MOST_DECIMALS: i64 = 340;

pub(super) const FUNCTIONS: &[Function] =
    &[Function::scalar("mask", 1..=5, mask), Function::scalar("format_number", 2..=2, format_number)];

fn mask(call: Call<'_>) -> Result<Typed> {
    let mut call = call.or(1, "X").or(2, "x").or(3, "n").or(4, Typed::null(&DataType::Utf8)?).wanting(&[Text])?;
    let mut masks = Vec::new();
    while call.args.len() > 1 {
        let mask = call.take_text(1, "mask")?.map(|mask| mask.parse::<char>()).transpose();
        masks.push(mask.map_err(|_| mismatch("Each mask of `mask` must be one character, or NULL."))?);
    }
    let masked = move |character: char| {
        let kinds = [character.is_uppercase(), character.is_lowercase(), character.is_numeric(), true];
        kinds.iter().position(|is_kind| *is_kind).and_then(|kind| masks[kind]).unwrap_or(character)
    };
    call.text(&[Text], move |row, out| out.extend(row.text(0).chars().map(&masked)))
}

/// Ties are rounded to an even digit.
fn format_number(mut call: Call<'_>) -> Result<Typed> {
    let is_exact = call.type_of(0).is_integer() || call.type_of(0).is_decimal();
    call.args[0] = call.rules.call(if is_exact { "string" } else { "double" }, vec![call.args[0].clone()])?;
    let digits = move |row: Row<'_>, decimals: usize| match is_exact {
        true => rounded(row.text(0), decimals),
        false if row.real(0).is_nan() => "NaN".to_owned(),
        false if row.real(0).is_infinite() => row.real(0).to_string().replace("inf", "\u{221e}"),
        false => spelt(row.real(0), decimals),
    };
    if *call.type_of(1) == DataType::Utf8 {
        let mut patterns = Memo::checked(&call.args[1], DecimalPattern::new)?;
        return call.try_text(&[Same], move |row, out| {
            let pattern = patterns.get(row.text(1))?;
            pattern.print(&digits(row, pattern.decimals()), out);
            Ok(())
        });
    }
    call.text(&[Same, Int], move |row, out| {
        let decimals = usize::try_from(row.whole(1).min(MOST_DECIMALS)).ok()?;
        push_grouped(&digits(row, decimals), 3, out);
        Some(())
    })
}

/// One of Java's patterns, such as `$#,##0.00`.
#[derive(Clone)]
struct DecimalPattern {
    prefix: String,
    /// What stands before the point, and after it.
    whole: String,
    fraction: Option<String>,
    suffix: String,
}

impl DecimalPattern {
    fn new(pattern: &str) -> Result<Self> {
        let pattern = if pattern.is_empty() { "#,##0" } else { pattern };
        let is_text = |character| !matches!(character, '#' | '0' | ',' | '.');
        let (prefix, rest) = pattern.split_at(pattern.len() - pattern.trim_start_matches(is_text).len());
        let (number, suffix) = rest.split_at(rest.trim_end_matches(is_text).len());
        let (whole, fraction) = number.split_once('.').map_or((number, None), |(whole, rest)| (whole, Some(rest)));
        let is_plain = number.contains(['#', '0'])
            && !number.contains(is_text)
            && !pattern.contains([';', '\'', '\u{2030}', '\u{a4}'])
            && !whole.ends_with(',')
            && !fraction.is_some_and(|fraction| fraction.contains([',', '.']) || fraction.len() > 30);
        if !is_plain {
            return Err(Error::unsupported(format!("The pattern '{pattern}' of `format_number`")));
        }
        Ok(Self {
            prefix: prefix.into(),
            whole: whole.into(),
            fraction: fraction.map(Into::into),
            suffix: suffix.into(),
        })
    }

    /// By how many digits the point moves.
    fn shift(&self) -> usize {
        if self.prefix.contains('%') || self.suffix.contains('%') { 2 } else { 0 }
    }

    /// To how many decimals a number must be rounded.
    fn decimals(&self) -> usize {
        self.fraction.as_ref().map_or(0, String::len) + self.shift()
    }

    fn print(&self, number: &str, out: &mut String) {
        let unsigned = number.trim_start_matches('-');
        match unsigned {
            "NaN" => return out.push_str(unsigned),
            _ => out.extend([&number[..number.len() - unsigned.len()], &self.prefix]),
        }
        match unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            true => self.push_digits(unsigned, out),
            false => out.push_str(unsigned),
        }
        out.push_str(&self.suffix);
    }

    fn push_digits(&self, unsigned: &str, out: &mut String) {
        let digits = unsigned.replace('.', "");
        let (whole, fraction) = digits.split_at(digits.len() + self.shift() - self.decimals());
        let mut least_whole = self.whole.matches('0').count();
        let mut least_fraction = self.fraction.as_ref().map_or(0, |fraction| fraction.matches('0').count());
        // Without any zero in the pattern, Java takes the digit next to the point for one.
        match (least_whole + least_fraction, &self.fraction) {
            (0, Some(_)) if self.whole.is_empty() => least_fraction = 1,
            (0, _) => least_whole = 1,
            _ => {}
        }
        let whole = format!("{:0>least_whole$}", whole.trim_start_matches('0'));
        let fraction = format!("{:0<least_fraction$}", fraction.trim_end_matches('0'));
        push_grouped(&whole, self.whole.rsplit_once(',').map_or(usize::MAX, |(_, last)| last.len()), out);
        if !fraction.is_empty() || self.fraction.as_ref().is_some_and(String::is_empty) {
            out.extend([".", &fraction]);
        }
    }
}

/// The shortest digits that stand for a double are padded with zeros. Only rounding looks at its exact value.
fn spelt(value: f64, decimals: usize) -> String {
    let shortest = value.to_string();
    let own_decimals = shortest.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if own_decimals <= decimals { rounded(&shortest, decimals) } else { format!("{value:.decimals$}") }
}

/// A decimal's digits, with so many after the point.
fn rounded(number: &str, decimals: usize) -> String {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (kept, dropped) = fraction.split_at(decimals.min(fraction.len()));
    let mut digits = format!("{}{kept:0<decimals$}", whole.trim_start_matches('-'));
    let dropped = dropped.trim_end_matches('0');
    if dropped > "5" || dropped == "5" && digits.ends_with(['1', '3', '5', '7', '9']) {
        // Only a DECIMAL has digits to drop, and it has at most 38.
        digits = format!("{:01$}", digits.parse::<u128>().unwrap_or_default() + 1, digits.len());
    }
    let (before, after) = digits.split_at(digits.len() - decimals);
    [if whole.starts_with('-') { "-" } else { "" }, before, if decimals > 0 { "." } else { "" }, after].concat()
}

fn push_grouped(number: &str, group: usize, out: &mut String) {
    let point = number.find('.').unwrap_or(number.len());
    for (at, character) in number.char_indices() {
        out.push(character);
        out.extend(
            (character.is_ascii_digit() && at + 1 < point && (point - at - 1).is_multiple_of(group)).then_some(','),
        );
    }
}
