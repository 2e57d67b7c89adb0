//! The type that holds the values of two others.

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::type_coercion::binary::{comparison_coercion, type_union_coercion};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::keys::needs_key;
use super::timestamps::is_time_of_day;
use super::zones::{beside, guard_cast};
use crate::dialect::functions::own_cast;
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::model::types::children;

/// DataFusion has none for times of day of different units, nor for bytes of a fixed size and large ones.
pub fn missing_common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    match (left, right) {
        (DataType::FixedSizeBinary(_), DataType::LargeBinary)
        | (DataType::LargeBinary, DataType::FixedSizeBinary(_)) => Some(DataType::LargeBinary),
        _ => (left != right && is_time_of_day(left) && is_time_of_day(right))
            .then_some(DataType::Time64(TimeUnit::Nanosecond)),
    }
}

/// For exact numbers that together need more digits than 128 bits have.
pub fn wider_decimal(left: &DataType, right: &DataType) -> Option<DataType> {
    let digits = |side: &DataType| match side {
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            Some((*precision as i8 - scale, *scale))
        }
        _ => side.primitive_width().filter(|_| side.is_integer()).map(|bytes| ((5 * bytes).div_ceil(2) as i8, 0)),
    };
    let left = digits(left)?;
    let right = digits(right)?;
    let whole = left.0.max(right.0);
    let scale = left.1.max(right.1);
    (whole.saturating_add(scale) > 38).then_some(DataType::Decimal256(76, scale))
}

/// The finer unit of the two, and a zone if either has one.
fn common_timestamp(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Date32, Date64, Timestamp};
    match (left, right) {
        (Timestamp(unit, zone), Timestamp(other_unit, other_zone)) => {
            Some(Timestamp(*unit.max(other_unit), zone.clone().or(other_zone.clone())))
        }
        (timestamp @ Timestamp(..), Date32 | Date64) | (Date32 | Date64, timestamp @ Timestamp(..)) => {
            Some(timestamp.clone())
        }
        _ => None,
    }
}

fn exact_common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let is_mixed = (left.is_decimal() && right.is_floating()) || (left.is_floating() && right.is_decimal());
    match (left, right) {
        _ if left == right || right.is_null() => Some(left.clone()),
        (DataType::Null, _) => Some(right.clone()),
        _ if is_mixed => Some(DataType::Float64),
        _ => common_timestamp(left, right)
            .or_else(|| missing_common_type(left, right))
            .or_else(|| wider_decimal(left, right)),
    }
}

/// The type in which two lists or two structs are compared. None if they are neither.
pub fn nested_common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let is_ordered = |side: &DataType| side.is_nested() && needs_key(side);
    if !is_ordered(left) && !is_ordered(right) {
        return None;
    }
    compared_type(left, right).filter(is_ordered)
}

pub fn compared_type(left: &DataType, right: &DataType) -> Option<DataType> {
    if let Some(exact) = exact_common_type(left, right) {
        return Some(exact);
    }
    match (left, right) {
        _ if left.is_list() && right.is_list() => Some(DataType::new_list(
            compared_type(children(left)[0].data_type(), children(right)[0].data_type())?,
            true,
        )),
        (DataType::Struct(ours), DataType::Struct(theirs)) if ours.len() == theirs.len() => {
            // Fields meet by name. A row's have none, and meet by position.
            let is_named_alike = ours.iter().all(|field| theirs.find(field.name()).is_some());
            let field = |(position, field): (usize, &FieldRef)| {
                let other = if is_named_alike { theirs.find(field.name())?.1 } else { &theirs[position] };
                Some(Field::new(field.name(), compared_type(field.data_type(), other.data_type())?, true))
            };
            ours.iter().enumerate().map(field).collect::<Option<Fields>>().map(DataType::Struct)
        }
        _ if left.is_numeric() && right.is_numeric() && (left.is_floating() || right.is_floating()) => {
            Some(DataType::Float64)
        }
        _ if left.is_list() && right.is_string() => Some(left.clone()),
        _ if left.is_string() && right.is_list() => Some(right.clone()),
        _ => comparison_coercion(left, right),
    }
}

/// The type of a column of `UNION` or `VALUES`.
pub fn common_type(types: Vec<DataType>) -> Result<DataType> {
    types.into_iter().try_fold(DataType::Null, |common, next| {
        let both = exact_common_type(&common, &next).or_else(|| type_union_coercion(&common, &next));
        both.ok_or_else(|| {
            Error::invalid(format!("the types {common} and {next} do not go together; cast one of them"))
        })
    })
}

/// A value that has passed the rules, in another type.
pub fn converted(value: Expr, to: &DataType, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    if value.get_type(schema)? == *to {
        return Ok(value);
    }
    Ok(own_cast(guard_cast(cast(beside(value, to, schema, zone), to.clone()), schema, zone)?, schema)?)
}
