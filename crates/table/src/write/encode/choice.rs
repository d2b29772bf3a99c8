//! Chooses each column's encoding by trying a sample.
//!
//! Snappy costs more time than all the rest. So it is used where it halves a column, and then on as many others as it
//! takes for the rows to be no larger than plain values under Snappy, which is what other writers would store.
//!
//! Copying a source's pages costs no time, so it is chosen unless encoding would halve them.

use parquet::basic::Type;
use parquet::errors::Result;

use super::dictionary::Dictionary;
use super::values::Values;
use super::{Codec, Encodings};

/// A dictionary of more values than this would soon be full.
const MOST_DISTINCT: usize = 1 << 16;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Choice {
    /// Whether values go to a dictionary, for as long as that has room.
    pub has_dictionary: bool,
    /// Whether other values are stored as deltas, or else plain.
    pub has_deltas: bool,
    pub codec: Codec,
    /// Whether the source's pages are copied instead.
    pub copies: bool,
}

/// A column's first values.
pub(super) struct Sample {
    pub values: Values,
    /// If the source's pages can be copied, how many bytes they take for as many rows, and whether they have a
    /// dictionary.
    pub source: Option<(usize, bool)>,
}

/// A column's quick choice, and the sizes of its sample.
struct Trial {
    choice: Choice,
    quick: usize,
    compressed: usize,
    usual: usize,
}

fn snappy(bytes: &[u8]) -> Result<Vec<u8>> {
    Codec::Snappy.compress(bytes)
}

/// A `codec` that is given is used for every column.
pub(super) fn choose(
    samples: &[Option<Sample>],
    encodings: Encodings,
    codec: Option<Codec>,
) -> Result<Vec<Option<Choice>>> {
    let trial = |sample: &Option<Sample>| sample.as_ref().map(|sample| Trial::of(sample, encodings)).transpose();
    let mut trials = samples.iter().map(trial).collect::<Result<Vec<_>>>()?;
    let mut by_gain: Vec<_> = trials.iter_mut().flatten().collect();
    by_gain.sort_by_key(|trial| trial.compressed * 1024 / trial.quick.max(1));
    let allowed: usize = by_gain.iter().map(|trial| trial.usual).sum();
    let mut total: usize = by_gain.iter().map(|trial| trial.quick).sum();
    for trial in by_gain.into_iter().filter(|trial| trial.compressed < trial.quick) {
        if total > allowed || trial.compressed * 2 <= trial.quick {
            total -= trial.quick - trial.compressed;
            trial.choice.codec = Codec::Snappy;
        }
    }
    let settled = |Trial { choice, .. }| Choice { codec: codec.unwrap_or(choice.codec), ..choice };
    Ok(trials.into_iter().map(|trial| trial.map(settled)).collect())
}

impl Trial {
    fn of(Sample { values: sample, source }: &Sample, encodings: Encodings) -> Result<Self> {
        let mut plain = Vec::new();
        let mut other = Vec::new();
        sample.plain(&mut plain);
        let usual = snappy(&plain)?.len();
        let mut trial = Self { choice: Choice::default(), quick: plain.len(), compressed: usual, usual };
        if encodings == Encodings::All && sample.has_deltas() {
            sample.delta(&mut other);
            let compressed = snappy(&other)?.len();
            if other.len() < plain.len() && compressed <= usual + usual / 8 {
                trial =
                    Self { choice: Choice { has_deltas: true, ..trial.choice }, quick: other.len(), compressed, usual };
            }
        }

        let mut dictionary = Dictionary::default();
        let mut indexes = Vec::new();
        dictionary.encode(sample, &mut indexes);
        // Among n values drawn from d, about n * n / 2d are repeats.
        let repeats = (sample.len() - dictionary.len()) * 2 * MOST_DISTINCT >= sample.len().pow(2);
        let deltas_are_as_small =
            matches!(sample, Values::Numbers(..)) && trial.choice.has_deltas && trial.quick <= indexes.len();
        let has_dictionary = repeats && !deltas_are_as_small && !matches!(sample, Values::Numbers(Type::BOOLEAN, _));
        let encoded = if has_dictionary { indexes.len() } else { trial.quick.min(trial.compressed) };
        let copies =
            source.is_some_and(|(bytes, had_dictionary)| has_dictionary && had_dictionary || bytes < 2 * encoded);
        if has_dictionary || copies {
            let choice = Choice { has_dictionary, copies, codec: Codec::Snappy, ..trial.choice };
            trial = Self { choice, quick: 0, compressed: 0, usual: 0 };
        }
        Ok(trial)
    }
}
