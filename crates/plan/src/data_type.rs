//! Spark's types.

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
    /// `VARIANT`.
    Variant,
    /// `ARRAY`, with the type of its elements.
    Array(Box<DataType>),
    /// `MAP`, with the types of its keys and values.
    Map(Box<DataType>, Box<DataType>),
    /// `STRUCT`, with each field's name and type.
    Struct(Vec<(String, DataType)>),
}
