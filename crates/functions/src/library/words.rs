//! Text as people's language.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use inlet_values::list_of;
use unicode_segmentation::UnicodeSegmentation;

use crate::Function;
use crate::call::Want::{Double, Text};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("jaro_winkler_similarity", 2..=2, |call| {
        // The library rewards a common prefix only above a threshold, which Spark does not have.
        call.map(&[Text], Double, |row| {
            let jaro = strsim::jaro(row.text(0), row.text(1));
            let common = row.text(0).chars().zip(row.text(1).chars()).take(4).take_while(|(a, b)| a == b).count();
            jaro + common as f64 * 0.1 * (1.0 - jaro)
        })
    }),
    Function::scalar("sentences", 1..=3, |call| {
        call.wanting(&[Text])?.arrays(list_of(list_of(DataType::Utf8)), false, |arguments, _| {
            let mut texts = ListBuilder::new(ListBuilder::new(StringBuilder::new()));
            for text in arguments[0].as_string::<i32>() {
                for sentence in text.unwrap_or_default().split_sentence_bounds() {
                    texts.values().append_value(words(sentence).into_iter().map(Some));
                }
                texts.append(text.is_some());
            }
            Ok(Arc::new(texts.finish()))
        })
    }),
];

/// As in Java, and unlike in Unicode's rules, a hyphen between letters is part of a word.
fn words(sentence: &str) -> Vec<&str> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (start, word) in sentence.unicode_word_indices() {
        let joins = |last: &Range<usize>| {
            &sentence[last.end..start] == "-"
                && sentence[..last.end].ends_with(char::is_alphabetic)
                && word.starts_with(char::is_alphabetic)
        };
        match spans.last_mut() {
            Some(last) if joins(last) => last.end = start + word.len(),
            _ => spans.push(start..start + word.len()),
        }
    }
    spans.into_iter().map(|span| &sentence[span]).collect()
}
