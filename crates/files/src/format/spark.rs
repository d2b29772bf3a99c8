//! What Spark notes in the Parquet, Avro and ORC files that it writes.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use inlet_values::{parse_zone, timestamp_ntz_type};

use super::decoding::Decoding;
use crate::ReadOptions;
use crate::options::Rebase;

/// Which of a file's values are in Spark 2's calendar, and what becomes of them.
pub(super) struct Calendar {
    is_old: bool,
    has_old_int96: bool,
    rebase: Rebase,
    zone: Option<Tz>,
}

impl Calendar {
    /// `note` gives the file's metadata.
    pub fn of<'a>(note: impl Fn(&str) -> Option<&'a str>, options: &ReadOptions) -> Self {
        let is_before = |first: &str| note("org.apache.spark.version").is_some_and(|version| version < first);
        Self {
            is_old: is_before("3.0") || note("org.apache.spark.legacyDateTime").is_some(),
            has_old_int96: is_before("3.1") || note("org.apache.spark.legacyINT96").is_some(),
            // Nobody can give an option for a table's own files.
            rebase: if options.given.is_none() { Rebase::Convert } else { options.rebase },
            zone: note("org.apache.spark.timeZone").and_then(|zone| parse_zone(zone).ok()).or(options.rules.zone),
        }
    }

    pub fn decoding(&self, data_type: &DataType, is_int96: bool) -> Decoding {
        let is_old = if is_int96 { self.has_old_int96 } else { self.is_old };
        if is_old { Decoding::rebased(data_type, self.rebase, self.zone) } else { Decoding::AsItIs }
    }
}

/// For a type of Spark's that the format lacks, and that is `stored` as a number.
pub(super) fn decoding_of(spark_type: &str, stored: &DataType) -> Option<Decoding> {
    let unit = spark_type.strip_prefix("interval ").and_then(|units| units.split(' ').next());
    Some(Decoding::relabelled(match (unit, stored) {
        (Some("year" | "month"), DataType::Int32) => DataType::Interval(IntervalUnit::YearMonth),
        (Some(_), DataType::Int64) => DataType::Duration(TimeUnit::Microsecond),
        (None, DataType::Int64) if spark_type == "timestamp_ntz" => timestamp_ntz_type(),
        _ => return None,
    }))
}
