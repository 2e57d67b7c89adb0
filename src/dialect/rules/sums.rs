//! DataFusion lets the total within `sum` and `avg` wrap around: that of nanoseconds at 292 years. Here it is added in
//! 128 bits or more, and an answer that does not fit its type fails. For integers and durations, the outcome does not depend on
//! the order of the rows.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ExprSchemable, GroupsAccumulator, ReversedUDAF, Signature,
    Volatility, WindowFunctionDefinition, cast,
};

use super::totals::{Answer, Total, Totals, WIDE};
use super::wide_totals::WideTotal;

/// With ten digits to spare, a total cannot overflow before ten billion rows.
const MOST_SAFE_DIGITS: u8 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    SignedSum,
    UnsignedSum,
    /// Of decimals or durations, as is the mean.
    Sum,
    Mean,
}

pub(super) static CHECKED_SUMS: LazyLock<[Arc<AggregateUDF>; 4]> = LazyLock::new(|| {
    [Kind::SignedSum, Kind::UnsignedSum, Kind::Sum, Kind::Mean]
        .map(|kind| AggregateUDF::from(Checked { kind, signature: Signature::any(1, Volatility::Immutable) }).into())
});

fn may_wrap(of: &DataType) -> bool {
    matches!(of, DataType::Duration(_) | DataType::Decimal256(..))
        || matches!(of, DataType::Decimal128(digits, _) if *digits > MOST_SAFE_DIGITS)
}

pub(super) fn guard(mut expr: Expr, schema: &DFSchema) -> Expr {
    let (function, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (&mut call.func, &mut call.params.args),
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return expr,
        },
        _ => return expr,
    };
    if matches!(function.name(), "sum" | "avg")
        && let [argument] = arguments.as_mut_slice()
    {
        let is_sum = function.name() == "sum";
        let kind = match argument.get_type(schema) {
            Ok(DataType::Int64) if is_sum => Kind::SignedSum,
            Ok(DataType::UInt64) if is_sum => Kind::UnsignedSum,
            Ok(of) if may_wrap(&of) && is_sum => Kind::Sum,
            Ok(of) if may_wrap(&of) => Kind::Mean,
            Ok(DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale)) => {
                *argument = cast(std::mem::take(argument), DataType::Decimal128(digits, scale));
                return expr;
            }
            _ => return expr,
        };
        *function = CHECKED_SUMS[kind as usize].clone();
        if matches!(kind, Kind::SignedSum | Kind::UnsignedSum) {
            *argument = cast(std::mem::take(argument), WIDE);
        }
    }
    expr
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    kind: Kind,
    signature: Signature,
}

impl Checked {
    fn answer(&self, arguments: &AccumulatorArgs) -> Answer {
        let to = arguments.return_type().clone();
        let more_places = match (arguments.expr_fields[0].data_type(), &to) {
            (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => to.abs_diff(*from),
            _ => 0,
        };
        Answer { to, mean_factor: (self.kind == Kind::Mean).then(|| 10_i128.pow(more_places.into())) }
    }
}

impl AggregateUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.kind {
            Kind::SignedSum => "checked_sum",
            Kind::UnsignedSum => "checked_unsigned_sum",
            Kind::Sum => "checked_decimal_sum",
            Kind::Mean => "checked_avg",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match (self.kind, types) {
            (Kind::SignedSum, [DataType::Decimal128(_, 0)]) => Ok(DataType::Int64),
            (Kind::UnsignedSum, [DataType::Decimal128(_, 0)]) => Ok(DataType::UInt64),
            (Kind::Sum, [DataType::Decimal128(..) | DataType::Decimal256(..) | DataType::Duration(_)]) => {
                sum_udaf().return_type(types)
            }
            (Kind::Mean, [DataType::Decimal128(..) | DataType::Decimal256(..) | DataType::Duration(_)]) => {
                avg_udaf().return_type(types)
            }
            _ => plan_err!("{} takes a decimal; use sum or avg", self.name()),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part: &str, of: DataType| Arc::new(Field::new(format!("{}[{part}]", arguments.name), of, true));
        if let DataType::Decimal256(..) = arguments.return_type() {
            return Ok(WideTotal::state_types().map(|(part, of)| field(part, of)).into());
        }
        Ok(match (arguments.is_distinct, self.kind) {
            (true, _) => vec![field("sum", DataType::new_list(WIDE, true))],
            (false, Kind::Mean) => vec![field("sum", WIDE), field("count", DataType::UInt64)],
            (false, _) => vec![field("sum", WIDE)],
        })
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if let DataType::Decimal256(..) = arguments.return_type() {
            return Ok(Box::new(WideTotal::new(&arguments, self.kind == Kind::Mean)));
        }
        Ok(Box::new(Total::new(self.answer(&arguments), arguments.is_distinct)))
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct && !matches!(arguments.return_type(), DataType::Decimal256(..))
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::new(self.answer(&arguments))))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}
