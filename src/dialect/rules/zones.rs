//! DataFusion reads a time's fields in the zone that it is stored in, and takes a time without a zone for one in its
//! neighbour's. Here the session's zone decides both.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, cast, lit};

use super::exact::{Fit, place};
use super::timestamps::{in_session_zone, is_zoned, unit_nanos, without_offset, written_timestamp};
use crate::model::time::Zone;

pub fn guard_cast(expr: Expr, schema: &DFSchema, zone: &Zone) -> Result<Expr> {
    if let Some((text, data_type)) = written_timestamp(&expr)
        && let Some(Fit::At(value) | Fit::JustAbove(value)) =
            place(&if is_zoned(data_type) { text.clone() } else { without_offset(text) }, data_type, zone)?
    {
        return Ok(lit(value));
    }
    let Expr::Cast(Cast { expr: inner, field }) = &expr else { return Ok(expr) };
    let to_wall_clock = unit_nanos(field.data_type()).is_some() && !is_zoned(field.data_type());
    Ok(match inner.get_type(schema) {
        Ok(DataType::Timestamp(unit, Some(_))) if to_wall_clock => {
            let zoned = match inner.as_ref() {
                chosen if has_chosen_zone(chosen) => chosen.clone(),
                other => cast(other.clone(), DataType::Timestamp(unit, Some(zone.name().into()))),
            };
            cast(datafusion::functions::datetime::expr_fn::to_local_time(vec![zoned]), field.data_type().clone())
        }
        Ok(_) if field.data_type().is_string() => {
            cast(on_session_clock(inner.as_ref().clone(), schema, zone), field.data_type().clone())
        }
        _ => expr,
    })
}

fn is_utc(zone: &str) -> bool {
    ["UTC", "+00:00", "Etc/UTC", "Z"].contains(&zone)
}

/// Whether one is an interval, and the other may be an instant.
fn is_shift(left: &Expr, right: &Expr, schema: &DFSchema) -> bool {
    match right.get_type(schema) {
        Ok(DataType::Interval(_)) => true,
        Ok(DataType::Timestamp(_, Some(_))) => matches!(left.get_type(schema), Ok(DataType::Interval(_))),
        _ => false,
    }
}

/// As by AT TIME ZONE.
fn has_chosen_zone(expr: &Expr) -> bool {
    matches!(expr, Expr::Cast(Cast { field, .. }) if is_zoned(field.data_type()))
}

/// UTC is how instants are stored, and says nothing of the clock that they should be read on.
fn on_session_clock(expr: Expr, schema: &DFSchema, zone: &Zone) -> Expr {
    match expr.get_type(schema) {
        Ok(DataType::Timestamp(unit, Some(own))) if is_utc(&own) && !is_utc(zone.name()) && !has_chosen_zone(&expr) => {
            cast(expr, DataType::Timestamp(unit, Some(zone.name().into())))
        }
        _ => expr,
    }
}

/// `expr` in the zone of `other`, if it has none itself.
pub(super) fn beside(expr: Expr, other: &DataType, schema: &DFSchema, zone: &Zone) -> Expr {
    let DataType::Timestamp(other_unit, theirs @ Some(_)) = other else { return expr };
    let unit = match expr.get_type(schema) {
        Ok(DataType::Timestamp(unit, None)) => unit,
        Ok(DataType::Date32 | DataType::Date64) => *other_unit,
        _ => return expr,
    };
    cast(in_session_zone(expr, unit, zone), DataType::Timestamp(unit, theirs.clone()))
}

/// For values that must get one type.
pub(super) fn align_zones<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema, zone: &Zone) {
    let values: Vec<_> = values.into_iter().collect();
    if let Some(zoned) = values.iter().find_map(|value| value.get_type(schema).ok().filter(is_zoned)) {
        values.into_iter().for_each(|value| *value = beside(std::mem::take(value), &zoned, schema, zone));
    }
}

/// Functions that read a clock, and differences of times.
pub fn guard_call(mut expr: Expr, schema: &DFSchema, zone: &Zone) -> Expr {
    match &mut expr {
        Expr::ScalarFunction(call) if matches!(call.name(), "date_part" | "date_trunc" | "to_char") => {
            let is_time = call.name() == "date_trunc";
            let mut given = None;
            for argument in &mut call.args {
                let own = argument.get_type(schema).ok();
                *argument = on_session_clock(std::mem::take(argument), schema, zone);
                given = given.or(own.filter(|own| argument.get_type(schema).is_ok_and(|now| now != *own)));
            }
            if let Some(given) = given.filter(|_| is_time) {
                // Behind a function, so that this cast is not taken for a chosen zone.
                return crate::dialect::upstream::opaque(cast(expr, given));
            }
        }
        Expr::ScalarFunction(call)
            if matches!(call.name(), "date_diff" | "date_sub" | "age" | "last_day" | "strftime") =>
        {
            for argument in &mut call.args {
                *argument = on_session_clock(std::mem::take(argument), schema, zone);
            }
            align_zones(&mut call.args, schema, zone);
        }
        // Days and months go by the session's clock.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right })
            if !is_utc(zone.name()) && is_shift(left, right, schema) =>
        {
            let time = if matches!(right.get_type(schema), Ok(DataType::Interval(_))) { left } else { right };
            let given = time.get_type(schema).ok();
            **time = on_session_clock(std::mem::take(time), schema, zone);
            if let Some(given) = given.filter(|given| time.get_type(schema).is_ok_and(|now| now != *given)) {
                return crate::dialect::upstream::opaque(cast(expr, given));
            }
        }
        // The right side comes first, since the left one of a long chain is deep.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right })
            if matches!(right.get_type(schema), Ok(DataType::Timestamp(..) | DataType::Date32)) =>
        {
            align_zones([left.as_mut(), right.as_mut()], schema, zone);
        }
        _ => {}
    }
    expr
}
