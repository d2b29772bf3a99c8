//! Spark's types.

use std::fmt;

/// A type, as a cast or a column declares it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DataType {
    /// `VOID`.
    Void,
    /// `BOOLEAN`.
    Boolean,
    /// `TINYINT`.
    TinyInt,
    /// `SMALLINT`.
    SmallInt,
    /// `INT`.
    Int,
    /// `BIGINT`.
    BigInt,
    /// `FLOAT`.
    Float,
    /// `DOUBLE`.
    Double,
    /// `DECIMAL`, with its precision and scale.
    Decimal(u8, i8),
    /// `STRING`.
    String,
    /// `VARCHAR`, with its greatest length.
    Varchar(u64),
    /// `CHAR`, with the length that values are padded to.
    Char(u64),
    /// `BINARY`.
    Binary,
    /// `DATE`.
    Date,
    /// `TIMESTAMP`.
    Timestamp,
    /// `TIMESTAMP_NTZ`.
    TimestampNtz,
    /// `INTERVAL`. Without fields it holds months, days and time together.
    Interval(Option<IntervalFields>),
    /// `VARIANT`.
    Variant,
    /// `ARRAY`, with the type of its elements.
    Array(Box<DataType>),
    /// `MAP`, with the types of its keys and values.
    Map(Box<DataType>, Box<DataType>),
    /// `STRUCT`, with each field's name and type.
    Struct(Vec<(String, DataType)>),
}

/// A unit of an interval type, from the longest to the shortest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "these are SQL's own words")]
pub enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalField {
    /// All of them, in order.
    pub const ALL: [Self; 6] = [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    /// Its keyword.
    pub fn name(self) -> &'static str {
        ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"][self as usize]
    }

    /// The field of a keyword in any letter case, which may be in the plural.
    pub fn named(word: &str) -> Option<Self> {
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        Self::ALL.into_iter().find(|field| field.name().eq_ignore_ascii_case(singular))
    }
}

/// The fields of an interval type, such as `DAY TO SECOND`. They are years and months, or else days and times.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IntervalFields {
    /// The longest.
    pub first: IntervalField,
    /// The shortest.
    pub last: IntervalField,
}

impl IntervalFields {
    /// The fields from `first` to `last`, if a type has them.
    pub fn new(first: IntervalField, last: IntervalField) -> Option<Self> {
        (first <= last && (first < IntervalField::Day) == (last < IntervalField::Day)).then_some(Self { first, last })
    }

    /// Reads `DAY` or `DAY TO SECOND`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [only] => IntervalField::named(only).map(Self::from),
            [first, to, last] if to.eq_ignore_ascii_case("to") => {
                Self::new(IntervalField::named(first)?, IntervalField::named(last)?)
            }
            _ => None,
        }
    }

    /// Each of them, in order.
    pub fn each(self) -> &'static [IntervalField] {
        IntervalField::ALL.get(self.first as usize..=self.last as usize).unwrap_or_default()
    }
}

impl From<IntervalField> for IntervalFields {
    fn from(only: IntervalField) -> Self {
        Self { first: only, last: only }
    }
}

impl fmt::Display for IntervalFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.first == self.last {
            true => f.write_str(self.first.name()),
            false => write!(f, "{} TO {}", self.first.name(), self.last.name()),
        }
    }
}
