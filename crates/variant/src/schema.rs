use std::collections::BTreeMap;
use std::fmt;

use parquet_variant::Variant;

/// The type of what a variant holds, as `schema_of_variant` prints it.
#[derive(Debug, Clone, PartialEq, Eq, Default, serde::Serialize, serde::Deserialize)]
pub enum VariantSchema {
    /// A variant null.
    #[default]
    Void,
    /// A decimal with so many digits before and after the point.
    Decimal(u8, u8),
    /// Any other scalar, by its type's name.
    Scalar(String),
    /// An array.
    Array(Box<VariantSchema>),
    /// An object.
    Object(BTreeMap<String, VariantSchema>),
}

impl VariantSchema {
    /// The type of one value.
    pub fn of(value: &Variant<'_, '_>) -> Self {
        let decimal = |unscaled: i128, scale: u8| {
            let digits = unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1);
            Self::Decimal(digits.saturating_sub(scale), scale)
        };
        Self::Scalar(String::from(match value {
            Variant::Null => return Self::Void,
            Variant::Decimal4(value) => return decimal(value.integer().into(), value.scale()),
            Variant::Decimal8(value) => return decimal(value.integer().into(), value.scale()),
            Variant::Decimal16(value) => return decimal(value.integer(), value.scale()),
            Variant::List(list) => {
                return Self::Array(Box::new(list.iter().map(|item| Self::of(&item)).fold(Self::Void, Self::merge)));
            }
            Variant::Object(object) => {
                return Self::Object(object.iter().map(|(key, item)| (key.to_owned(), Self::of(&item))).collect());
            }
            Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => "BIGINT",
            Variant::Float(_) => "FLOAT",
            Variant::Double(_) => "DOUBLE",
            Variant::BooleanTrue | Variant::BooleanFalse => "BOOLEAN",
            Variant::String(_) | Variant::ShortString(_) => "STRING",
            Variant::Binary(_) => "BINARY",
            Variant::Date(_) => "DATE",
            Variant::Time(_) => "TIME",
            Variant::Uuid(_) => "UUID",
            Variant::TimestampMicros(_) | Variant::TimestampNanos(_) => "TIMESTAMP",
            Variant::TimestampNtzMicros(_) | Variant::TimestampNtzNanos(_) => "TIMESTAMP_NTZ",
        }))
    }

    /// The narrowest type that covers both, or VARIANT if there is none.
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        let double = || Self::Scalar("DOUBLE".to_owned());
        match (self, other) {
            (Self::Void, one) | (one, Self::Void) => one,
            (a, b) if a == b => a,
            (Self::Array(a), Self::Array(b)) => Self::Array(Box::new(a.merge(*b))),
            (Self::Object(mut a), Self::Object(b)) => {
                for (key, schema) in b {
                    let merged = a.remove(&key).unwrap_or_default().merge(schema);
                    a.insert(key, merged);
                }
                Self::Object(a)
            }
            (a, b) => match (a.digits(), b.digits()) {
                (Some(a), Some(b)) if a.0.max(b.0) + a.1.max(b.1) <= 38 => Self::Decimal(a.0.max(b.0), a.1.max(b.1)),
                _ if a.is_number() && b.is_number() => double(),
                _ => Self::Scalar("VARIANT".to_owned()),
            },
        }
    }

    fn digits(&self) -> Option<(u8, u8)> {
        match self {
            Self::Decimal(whole, scale) => Some((*whole, *scale)),
            Self::Scalar(name) if name == "BIGINT" => Some((20, 0)),
            _ => None,
        }
    }

    fn is_number(&self) -> bool {
        self.digits().is_some() || matches!(self, Self::Scalar(name) if name == "DOUBLE" || name == "FLOAT")
    }
}

impl fmt::Display for VariantSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("VOID"),
            Self::Decimal(whole, scale) => write!(f, "DECIMAL({},{scale})", (whole + scale).max(1)),
            Self::Scalar(name) => f.write_str(name),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Object(fields) => {
                let field = |(name, schema): (&String, &Self)| match name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    true => format!("{name}: {schema}"),
                    false => format!("`{}`: {schema}", name.replace('`', "``")),
                };
                write!(f, "OBJECT<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
