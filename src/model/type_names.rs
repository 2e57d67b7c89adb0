//! How types are spelled in SQL.

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::name_as_typed;

/// A column's type as `CREATE TABLE` spells it, or else as Arrow does.
pub fn sql_type_name(field: &Field) -> String {
    use DataType as T;
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "(0)",
        TimeUnit::Millisecond => "(3)",
        TimeUnit::Microsecond => "",
        TimeUnit::Nanosecond => "(9)",
    };
    let plain = match field.data_type() {
        _ if super::json::is_json(field) => "JSON",
        T::Utf8 if field.metadata().contains_key(super::marks::UUID) => "UUID",
        T::Boolean => "BOOLEAN",
        T::Int8 => "TINYINT",
        T::Int16 => "SMALLINT",
        T::Int32 => "INTEGER",
        T::Int64 => "BIGINT",
        T::UInt8 => "TINYINT UNSIGNED",
        T::UInt16 => "SMALLINT UNSIGNED",
        T::UInt32 => "INTEGER UNSIGNED",
        T::UInt64 => "BIGINT UNSIGNED",
        T::Float16 => "FLOAT16",
        T::Float32 => "FLOAT",
        T::Float64 => "DOUBLE",
        T::Utf8 | T::LargeUtf8 | T::Utf8View => "VARCHAR",
        T::Binary | T::LargeBinary => "VARBINARY",
        T::Date32 | T::Date64 => "DATE",
        T::Interval(_) => "INTERVAL",
        T::Null => "NULL",
        T::FixedSizeBinary(width) => return format!("BINARY({width})"),
        T::Decimal128(precision, scale) | T::Decimal256(precision, scale) => {
            return format!("DECIMAL({precision},{scale})");
        }
        T::Time32(unit) | T::Time64(unit) => return format!("TIME{}", digits(unit)),
        T::Timestamp(unit, zone) => {
            return format!("TIMESTAMP{}{}", digits(unit), if zone.is_some() { " WITH TIME ZONE" } else { "" });
        }
        T::FixedSizeList(item, length) => return format!("{}[{length}]", sql_type_name(item)),
        T::List(item) | T::LargeList(item) => return format!("{}[]", sql_type_name(item)),
        T::Dictionary(_, values) => return sql_type_name(&Field::new("", values.as_ref().clone(), true)),
        T::Struct(fields) => {
            return format!(
                "STRUCT<{}>",
                fields
                    .iter()
                    .map(|f| format!("{} {}", name_as_typed(f.name()), sql_type_name(f)))
                    .collect::<Vec<_>>()
                    .join(", ")
            );
        }
        T::Map(entries, _) => {
            let parts = super::types::children(entries.data_type()).iter().map(|part| sql_type_name(part));
            return format!("MAP<{}>", parts.collect::<Vec<_>>().join(", "));
        }
        other => return other.to_string(),
    };
    plain.into()
}
