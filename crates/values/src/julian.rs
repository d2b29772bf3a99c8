//! The calendar of Spark 2, Hive and Java's old classes, which is the Julian one before 15 October 1582.

use arrow::array::timezone::Tz;
use chrono::NaiveDate;

use crate::time::{MICROS_PER_DAY, offset_at, wall_to_instant};

/// In days since 1970. From here on the calendars agree.
pub const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// 1900, in microseconds since 1970. Before it those classes give every zone the standard offset that it has today.
pub const FIRST_KNOWN_OFFSET: i64 = -2_208_988_800_000_000;

/// The day that has, in today's calendar, the year, month and day that this one had.
pub fn rebase_day(day: i32) -> Option<i32> {
    /// 1 March of the Julian year 0, so that a leap day ends its year.
    const START: i64 = -719_470;
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    let since_start = i64::from(day) - START;
    let year = (4 * since_start + 3).div_euclid(1461);
    let day_of_year = since_start - (1461 * year).div_euclid(4);
    NaiveDate::from_ymd_opt(year.try_into().ok()?, 3, 1)?.to_epoch_days().checked_add(day_of_year.try_into().ok()?)
}

/// Likewise for what a clock shows, in microseconds.
pub fn rebase_wall(micros: i64) -> Option<i64> {
    let day = rebase_day(micros.div_euclid(MICROS_PER_DAY).try_into().ok()?)?;
    i64::from(day).checked_mul(MICROS_PER_DAY)?.checked_add(micros.rem_euclid(MICROS_PER_DAY))
}

/// The instant at which clocks in `zone` show what they showed the writer at this one. Without a zone it is UTC.
pub fn rebase_instant(micros: i64, zone: Option<Tz>) -> Option<i64> {
    match zone.filter(|_| micros < FIRST_KNOWN_OFFSET) {
        Some(zone) => wall_to_instant(rebase_wall(micros.checked_add(standard_offset(zone)?)?)?, zone),
        None => rebase_wall(micros),
    }
}

/// A zone's offset outside summer time, in microseconds.
pub fn standard_offset(zone: Tz) -> Option<i64> {
    let in_month = |month| Some(offset_at(NaiveDate::from_ymd_opt(2037, month, 15)?.into(), zone).local_minus_utc());
    Some(i64::from(in_month(1)?.min(in_month(7)?)) * 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first numbers are those that Spark's LEGACY mode stores for these dates.
    #[test]
    fn a_day_keeps_its_name() {
        for (stored, date) in [
            (-719_164, "0001-01-01"),
            (-354_280, "1000-01-01"),
            (-171_595, "1500-03-01"),
            (-141_428, "1582-10-04"),
            (-141_427, "1582-10-15"),
        ] {
            assert_eq!(rebase_day(stored).and_then(NaiveDate::from_epoch_days), date.parse().ok(), "{date}");
        }
    }
}
