//! `x op ANY (list)`, which is NULL where an unknown item could have decided it. `ALL` is its negation.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, ListArray};
use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use parking_lot::Mutex;

use super::common::compared_type;
use super::keys::key_bytes;
use crate::model::types::{children, strict_cast};

/// Compares a value with each item of a list.
#[derive(Debug)]
pub struct AnyOf {
    pub op: Operator,
    /// The items of a subquery without rows come as a NULL list.
    pub is_null_empty: bool,
    signature: Signature,
    /// A list that all rows share is sorted once.
    shared: Mutex<Option<Arc<Sorted>>>,
}

#[derive(Debug)]
struct Sorted {
    source: Arc<ListArray>,
    keys: BinaryArray,
    /// The positions of the keys that are not NULL, in their order.
    order: Vec<usize>,
}

pub fn compared_with_list(tested: Expr, op: Operator, quantifier: SetQuantifier, list: Expr) -> Expr {
    AnyOf::call(tested, op, quantifier, list, false)
}

impl AnyOf {
    pub fn call(tested: Expr, op: Operator, quantifier: SetQuantifier, list: Expr, is_null_empty: bool) -> Expr {
        if quantifier == SetQuantifier::All {
            return !Self::call(tested, op.negate().unwrap_or(op), SetQuantifier::Any, list, is_null_empty);
        }
        let signature = Signature::any(2, Volatility::Immutable);
        ScalarUDF::from(Self { op, is_null_empty, signature, shared: Mutex::default() }).call(vec![tested, list])
    }

    fn holds(&self, tested: &[u8], item: &[u8]) -> bool {
        match self.op {
            Operator::Eq => tested == item,
            Operator::Lt => tested < item,
            Operator::LtEq => tested <= item,
            Operator::Gt => tested > item,
            Operator::GtEq => tested >= item,
            _ => tested != item,
        }
    }

    /// `is_found` says whether the comparison holds for an item that is not NULL.
    fn verdict(tested: Option<&[u8]>, items: &BinaryArray, is_found: impl FnOnce(&[u8]) -> bool) -> Option<bool> {
        if items.is_empty() {
            return Some(false);
        }
        let is_found = is_found(tested?);
        (is_found || items.null_count() == 0).then_some(is_found)
    }

    fn sorted(&self, list: &Arc<ListArray>, common: &DataType) -> Result<Arc<Sorted>> {
        let mut shared = self.shared.lock();
        if let Some(sorted) = shared.as_ref().filter(|sorted| Arc::ptr_eq(&sorted.source, list)) {
            return Ok(sorted.clone());
        }
        let keys = key_bytes(&strict_cast(&list.value(0), common)?)?;
        let mut order: Vec<_> = (0..keys.len()).filter(|item| keys.is_valid(*item)).collect();
        order.sort_unstable_by_key(|item| keys.value(*item));
        Ok(shared.insert(Arc::new(Sorted { source: list.clone(), keys, order })).clone())
    }

    fn in_shared(&self, tested: &BinaryArray, sorted: &Sorted) -> BooleanArray {
        let Sorted { keys, order, .. } = sorted;
        let is_found = |tested: &[u8]| match self.op {
            Operator::Eq => order.binary_search_by(|item| keys.value(*item).cmp(tested)).is_ok(),
            _ => order.first().into_iter().chain(order.last()).any(|item| self.holds(tested, keys.value(*item))),
        };
        tested.iter().map(|tested| Self::verdict(tested, keys, is_found)).collect()
    }

    fn in_each(&self, tested: &BinaryArray, lists: &ArrayRef, common: &DataType) -> Result<BooleanArray> {
        let lists = strict_cast(lists, &DataType::new_large_list(common.clone(), true))?;
        let lists = lists.as_list::<i64>();
        let keys = key_bytes(lists.values())?;
        let verdict = |(row, tested): (usize, Option<&[u8]>)| {
            if lists.is_null(row) {
                return self.is_null_empty.then_some(false);
            }
            let items = keys.slice(lists.value_offsets()[row] as usize, lists.value_length(row) as usize);
            Self::verdict(tested, &items, |tested| items.iter().flatten().any(|item| self.holds(tested, item)))
        };
        Ok(tested.iter().enumerate().map(verdict).collect())
    }
}

fn item_type(tested: &DataType, list: &DataType) -> Result<DataType> {
    let common = match list {
        DataType::Null => Some(tested.clone()),
        _ if list.is_list() => compared_type(tested, children(list)[0].data_type()),
        _ => None,
    };
    common.ok_or_else(|| plan_datafusion_err!("{tested} cannot be compared with the items of {list}"))
}

impl PartialEq for AnyOf {
    fn eq(&self, other: &Self) -> bool {
        self.op == other.op && self.is_null_empty == other.is_null_empty
    }
}

impl Eq for AnyOf {}

impl Hash for AnyOf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.op.hash(state);
    }
}

impl ScalarUDFImpl for AnyOf {
    fn name(&self) -> &str {
        "any_of"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        item_type(&types[0], &types[1]).map(|_| DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let tested = &call.args[0];
        let list = &call.args[1];
        let common = item_type(&tested.data_type(), &list.data_type())?;
        let tested = key_bytes(&strict_cast(&tested.to_array(call.number_rows)?, &common)?)?;
        let verdicts = match list {
            ColumnarValue::Scalar(ScalarValue::List(list)) if list.is_valid(0) => {
                self.in_shared(&tested, &*self.sorted(list, &common)?)
            }
            _ => self.in_each(&tested, &list.to_array(call.number_rows)?, &common)?,
        };
        Ok(ColumnarValue::Array(Arc::new(verdicts)))
    }
}
