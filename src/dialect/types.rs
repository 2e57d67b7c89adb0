//! The SQL types that DataFusion lacks or reads otherwise: vectors, microsecond times, JSON, and other systems' names.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{ArrayElemTypeDef, DataType as Sql, ExactNumberInfo, TimezoneInfo};

const LONGEST_VECTOR: u64 = 1 << 20;

/// Turns SQL's type names into Arrow's types.
#[derive(Debug)]
pub struct Types {
    pub zone: Arc<str>,
}

fn unit(digits: Option<u64>) -> TimeUnit {
    match digits.unwrap_or(6) {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

fn vector(item: DataType, length: u64) -> Result<DataType> {
    match length {
        1..=LONGEST_VECTOR => Ok(DataType::new_fixed_size_list(item, length as i32, true)),
        _ => plan_err!("a vector has 1 to {LONGEST_VECTOR} values, not {length}"),
    }
}

/// JSON is text with a mark.
pub fn json_field() -> Field {
    let extension = [("ARROW:extension:name", "arrow.json"), ("ARROW:extension:metadata", "")];
    Field::new("", DataType::Utf8, true).with_metadata(extension.map(|(key, value)| (key.into(), value.into())).into())
}

impl Types {
    /// None leaves the type to DataFusion.
    fn of(&self, sql: &Sql) -> Result<Option<DataType>> {
        Ok(Some(match sql {
            Sql::Timestamp(digits, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                DataType::Timestamp(unit(*digits), Some(self.zone.clone()))
            }
            Sql::Timestamp(digits, _) | Sql::Datetime(digits) | Sql::TimestampNtz(digits) => {
                DataType::Timestamp(unit(*digits), None)
            }
            Sql::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => match unit(*digits) {
                coarse @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(coarse),
                fine => DataType::Time64(fine),
            },
            Sql::Binary(_) | Sql::Varbinary(_) | Sql::Blob(_) | Sql::Bytes(_) => DataType::Binary,
            Sql::Varchar(_)
            | Sql::Text
            | Sql::String(_)
            | Sql::Nvarchar(_)
            | Sql::Character(_)
            | Sql::CharacterVarying(_)
            | Sql::Clob(_) => DataType::Utf8,
            Sql::TinyInt(_) => DataType::Int8,
            Sql::SmallInt(_) | Sql::Int16 => DataType::Int16,
            Sql::Int(_) | Sql::Integer(_) | Sql::Int32 => DataType::Int32,
            Sql::BigInt(_) | Sql::Int64 => DataType::Int64,
            Sql::UTinyInt | Sql::TinyIntUnsigned(_) | Sql::UInt8 => DataType::UInt8,
            Sql::USmallInt | Sql::UInt16 => DataType::UInt16,
            Sql::UInt32 => DataType::UInt32,
            Sql::UBigInt | Sql::UInt64 => DataType::UInt64,
            Sql::Float(ExactNumberInfo::Precision(25..)) | Sql::Double(_) | Sql::DoublePrecision | Sql::Float64 => {
                DataType::Float64
            }
            Sql::Float(_) | Sql::Real | Sql::Float32 => DataType::Float32,
            Sql::HugeInt | Sql::UHugeInt | Sql::Int128 => {
                return not_impl_err!("there is no HUGEINT; use DECIMAL(38, 0)");
            }
            Sql::Bit(_) | Sql::BitVarying(_) | Sql::VarBit(_) => {
                return not_impl_err!("there is no BIT; use an integer, and bin() to show it");
            }
            Sql::Array(ArrayElemTypeDef::SquareBracket(item, Some(length))) => match self.of(item)? {
                Some(item) => vector(item, *length)?,
                None => return Ok(None),
            },
            Sql::Custom(name, arguments) => match (name.to_string().to_uppercase().as_str(), &arguments[..]) {
                ("FLOAT16" | "HALF", []) => DataType::Float16,
                ("UINTEGER", []) => DataType::UInt32,
                ("SERIAL" | "BIGSERIAL" | "SMALLSERIAL", []) => {
                    return plan_err!("there are no sequences; write UUID DEFAULT gen_random_uuid(), or give the ids");
                }
                ("VECTOR", [length]) => vector(DataType::Float32, length.parse().unwrap_or(0))?,
                _ => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &Sql) -> Result<Option<FieldRef>> {
        if matches!(sql, Sql::JSON | Sql::JSONB) {
            return Ok(Some(json_field().into()));
        }
        if matches!(sql, Sql::Uuid) {
            let mark = [(crate::model::marks::UUID.into(), "true".into())];
            return Ok(Some(Field::new("", DataType::Utf8, true).with_metadata(mark.into()).into()));
        }
        Ok(self.of(sql)?.map(|data_type| Field::new("", data_type, true).into()))
    }
}
