//! Text for people to read.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};

use crate::call::Call;
use crate::call::Want::{Int, Same, Text};
use crate::coerce::mismatch;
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
    if *call.type_of(1) == DataType::Utf8 {
        return Err(Error::unsupported("`format_number` with a pattern, rather than a number of decimals,"));
    }
    let is_exact = call.type_of(0).is_integer() || call.type_of(0).is_decimal();
    call.args[0] = call.rules.call(if is_exact { "string" } else { "double" }, vec![call.args[0].clone()])?;
    call.text(&[Same, Int], move |row, out| {
        let decimals = usize::try_from(row.whole(1).min(MOST_DECIMALS)).ok()?;
        let digits = match is_exact {
            true => rounded(row.text(0), decimals),
            false if row.real(0).is_nan() => "NaN".to_owned(),
            false if row.real(0).is_infinite() => row.real(0).to_string().replace("inf", "\u{221e}"),
            false => spelt(row.real(0), decimals),
        };
        push_grouped(&digits, out);
        Some(())
    })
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

fn push_grouped(number: &str, out: &mut String) {
    let point = number.find('.').unwrap_or(number.len());
    for (at, character) in number.char_indices() {
        out.push(character);
        out.extend((character.is_ascii_digit() && at + 1 < point && (point - at - 1).is_multiple_of(3)).then_some(','));
    }
}
