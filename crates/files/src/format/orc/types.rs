//! The types and values that Spark gives an ORC file's columns, where the library's are not those.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Fields, TimestampMicrosecondType};
use chrono::{DateTime, Offset, TimeZone};
use inlet_error::{Error, Result};
use inlet_values::julian::{FIRST_KNOWN_OFFSET, rebase_wall, standard_offset};
use inlet_values::{instant_to_wall, parse_zone, timestamp_ntz_type, timestamp_type};
use orc_rust::proto::CalendarKind;

use super::file::About;
use crate::format::decoding::{Decoding, Decodings, children, rebased_days};
use crate::format::spark;
use crate::plan::ReadPlan;

/// Asked for in this type, a timestamp comes as nanoseconds, however far it is from 1970.
const NANOSECONDS: DataType = DataType::Decimal128(38, 9);
const SECOND: i128 = 1_000_000_000;
/// 2100, in microseconds since 1970. From then on the library knows of no summer time.
const END_OF_SUMMER_TIME: i64 = 4_102_444_800_000_000;

/// How a file counts time.
#[derive(Clone)]
struct Clock {
    is_julian: bool,
    is_from_java: bool,
    zone: Option<Tz>,
    /// Absent when the columns are being inferred.
    plan: Option<Arc<ReadPlan>>,
}

/// The fields to ask the library for, and their decodings.
pub(super) fn columns(fields: &Fields, about: &About, plan: Option<Arc<ReadPlan>>) -> (Fields, Decodings) {
    let is_from_java = about.footer.writer() == 0;
    let is_julian = match about.footer.calendar() {
        CalendarKind::UnknownCalendar => is_from_java,
        calendar => calendar == CalendarKind::JulianGregorian,
    };
    let clock =
        Clock { is_julian, is_from_java, zone: about.zone.as_deref().and_then(|zone| parse_zone(zone).ok()), plan };
    let (asked, decodings) = within(fields.to_vec(), 0, about, &clock);
    (asked.into(), Decodings(decodings))
}

/// `fields` are the children of the type with this `id`.
fn within(fields: Vec<FieldRef>, id: u32, about: &About, clock: &Clock) -> (Vec<FieldRef>, Vec<Decoding>) {
    let ids = about.footer.types.get(id as usize).into_iter().flat_map(|parent| &parent.subtypes);
    fields.iter().zip(ids).map(|(field, id)| column(field, *id, about, clock)).unzip()
}

fn column(field: &Field, id: u32, about: &About, clock: &Clock) -> (FieldRef, Decoding) {
    let own = field.data_type();
    let (asked, decoding) = match own {
        DataType::Timestamp(_, zone) => (NANOSECONDS, clock.decoding(zone.is_some())),
        DataType::Date32 if clock.is_julian => (DataType::Date32, Decoding::whole(rebased_days)),
        // ORC has no type for a map's entries.
        DataType::Map(entries, is_sorted) => {
            let (entries, decoding) = column(entries, id, about, clock);
            (DataType::Map(entries, *is_sorted), Decoding::of_parent(own, vec![decoding]))
        }
        _ if own.is_nested() => {
            let (inner, decodings) = within(children(own), id, about, clock);
            let asked = match (own, &inner[..]) {
                (DataType::List(_), [item]) => DataType::List(Arc::clone(item)),
                (DataType::Union(members, mode), _) => {
                    DataType::Union(members.iter().map(|(id, _)| id).zip(inner).collect(), *mode)
                }
                _ => DataType::Struct(inner.into()),
            };
            (asked, Decoding::of_parent(own, decodings))
        }
        _ => {
            let mut notes = about.footer.types.get(id as usize).into_iter().flat_map(|own| &own.attributes);
            let spark_type = notes.find(|note| note.key() == "spark.sql.catalyst.type");
            (own.clone(), spark_type.and_then(|note| spark::decoding_of(note.value(), own)).unwrap_or(Decoding::AsItIs))
        }
    };
    (Arc::new(field.clone().with_data_type(asked)), decoding)
}

impl Clock {
    /// ORC's plain timestamp is what a clock showed. As in Spark it is inferred as TIMESTAMP, and the conversion to
    /// that takes it for a time in the session's zone.
    fn decoding(&self, is_instant: bool) -> Decoding {
        let clock = self.clone();
        let data_type = if is_instant || self.plan.is_none() { timestamp_type() } else { timestamp_ntz_type() };
        Decoding::whole(move |nanoseconds: &ArrayRef| {
            let nanoseconds = nanoseconds.as_primitive::<Decimal128Type>();
            if let Some(plan) = &clock.plan
                && nanoseconds.iter().flatten().any(|value| with_negative_fraction(value) % 1000 != 0)
            {
                plan.note("NANOSECONDS_CUT", "Timestamps are cut to microseconds, as Spark cuts them.".to_owned());
            }
            let micros =
                nanoseconds.try_unary::<_, TimestampMicrosecondType, _>(|value| clock.micros(value, is_instant))?;
            Ok(Arc::new(micros.with_data_type(data_type.clone())))
        })
    }

    fn micros(&self, nanoseconds: i128, is_instant: bool) -> Result<i64> {
        let converted = || {
            let mut micros = i64::try_from(with_negative_fraction(nanoseconds).div_euclid(1000)).ok()?;
            if let Some(zone) = self.zone.filter(|_| !is_instant) {
                micros = self.as_writer_saw(micros, zone)?;
            }
            if self.is_julian { rebase_wall(micros) } else { Some(micros) }
        };
        converted().ok_or_else(|| Error::data("FAILED_READ_FILE", "a timestamp is out of range"))
    }

    /// The file holds instants, which the library has turned into wall times by its own idea of the zone.
    fn as_writer_saw(&self, wall: i64, zone: Tz) -> Option<i64> {
        let instant = || {
            let offset = zone.offset_from_utc_datetime(&DateTime::from_timestamp_micros(wall)?.naive_utc());
            wall.checked_sub(i64::from(offset.fix().local_minus_utc()) * 1_000_000)
        };
        match wall {
            END_OF_SUMMER_TIME.. => instant_to_wall(instant()?, zone),
            ..FIRST_KNOWN_OFFSET if self.is_from_java => instant()?.checked_add(standard_offset(zone)?),
            _ => Some(wall),
        }
    }
}

/// Before 1970 pyarrow writes a fraction that is negative. The library takes it for nearly 2^64 nanoseconds, and for a
/// reason to go back a second.
fn with_negative_fraction(nanoseconds: i128) -> i128 {
    const WRAP: i128 = 1 << 64;
    let mended = nanoseconds - WRAP;
    // Only the years 1678 to 1969 are in doubt, and the library gives them as those from 2262 to 2554.
    match nanoseconds {
        _ if !(i128::from(i64::MIN)..0).contains(&mended) => nanoseconds,
        _ if mended < -SECOND => mended + SECOND,
        _ => mended,
    }
}
