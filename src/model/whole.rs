//! Columns that are stored as whole numbers, and ordered as those: integers, decimals, dates and timestamps.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};

/// One of the Rust types that such a column is stored in.
pub trait Whole: ArrowNativeType + Ord + Into<i128> + TryFrom<i128> {
    const LEAST: Self;
    const GREATEST: Self;
}

macro_rules! whole {
    ($($number:ty),*) => {
        $(impl Whole for $number {
            const LEAST: Self = Self::MIN;
            const GREATEST: Self = Self::MAX;
        })*
    };
}
whole!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

pub fn is_whole(of: &DataType) -> bool {
    use DataType as T;
    of.is_integer() || matches!(of, T::Date32 | T::Timestamp(..) | T::Decimal128(..))
}

/// Evaluates `$body` with the array's values as a slice of a [`Whole`] type. None if it has another type.
/// A NULL's value is any number.
macro_rules! with_whole {
    ($array:expr, $values:ident => $body:expr) => {{
        use arrow::datatypes::DataType as T;
        let data = $array.to_data();
        macro_rules! of {
            ($number:ty) => {{
                let $values = &data.buffer::<$number>(0)[..data.len()];
                Some($body)
            }};
        }
        match data.data_type() {
            T::Int8 => of!(i8),
            T::Int16 => of!(i16),
            T::Int32 | T::Date32 => of!(i32),
            T::Int64 | T::Timestamp(..) => of!(i64),
            T::Decimal128(..) => of!(i128),
            T::UInt8 => of!(u8),
            T::UInt16 => of!(u16),
            T::UInt32 => of!(u32),
            T::UInt64 => of!(u64),
            _ => None,
        }
    }};
}
pub(crate) use with_whole;

#[inline]
pub fn widened(value: impl Whole) -> i128 {
    value.into()
}

/// The least and the greatest value. The range is empty if all are NULL.
pub fn extent(array: &ArrayRef) -> Option<RangeInclusive<i128>> {
    fn of<T: Whole>(values: impl Iterator<Item = T>) -> RangeInclusive<i128> {
        let widen = |(least, greatest): (T, T), value: T| (least.min(value), greatest.max(value));
        let (least, greatest) = values.fold((T::GREATEST, T::LEAST), widen);
        least.into()..=greatest.into()
    }
    with_whole!(array, values => match array.nulls() {
        Some(valid) => of(valid.valid_indices().map(|row| values[row])),
        None => of(values.iter().copied()),
    })
}

/// The numbers of a range, or some of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NumberSet {
    pub range: RangeInclusive<i128>,
    /// A bit for each number of the range. None is all of them.
    members: Option<BooleanBuffer>,
}

impl From<RangeInclusive<i128>> for NumberSet {
    fn from(range: RangeInclusive<i128>) -> Self {
        Self { range, members: None }
    }
}

impl NumberSet {
    /// The values that are not NULL. None if there are none, or they lie more than `widest` apart.
    pub fn of(arrays: &[ArrayRef], widest: usize) -> Option<Self> {
        let mut extents = arrays.iter().map(extent).collect::<Option<Vec<_>>>()?;
        extents.retain(|extent| !extent.is_empty());
        let least = *extents.iter().map(RangeInclusive::start).min()?;
        let greatest = *extents.iter().map(RangeInclusive::end).max()?;
        let width = usize::try_from(greatest.checked_sub(least)?).ok().filter(|width| *width <= widest)?;
        let mut members = BooleanBufferBuilder::new(width + 1);
        members.append_n(width + 1, false);
        for array in arrays {
            let mut add = |value: i128| members.set_bit((value - least) as usize, true);
            with_whole!(array, values => match array.nulls() {
                Some(valid) => valid.valid_indices().for_each(|row| add(widened(values[row]))),
                None => values.iter().for_each(|value| add(widened(*value))),
            });
        }
        Some(Self { range: least..=greatest, members: Some(members.finish()) })
    }

    /// None for a whole range.
    pub fn member_count(&self) -> Option<usize> {
        self.members.as_ref().map(BooleanBuffer::count_set_bits)
    }

    /// Those of its numbers that lie in `range`.
    pub fn within(&self, range: &RangeInclusive<i128>) -> Self {
        let least = *self.range.start().max(range.start());
        let greatest = *self.range.end().min(range.end());
        let members = self.members.as_ref().filter(|_| least <= greatest);
        let part = |members: &BooleanBuffer| {
            members.slice((least - self.range.start()) as usize, (greatest - least) as usize + 1)
        };
        Self { range: least..=greatest, members: members.map(part) }
    }

    /// False only if none of its numbers lies in `range`.
    pub fn may_meet(&self, range: &RangeInclusive<i128>) -> bool {
        const MOST_BITS_SEARCHED: usize = 1 << 16;
        let common = self.within(range);
        let has_member = |members: &BooleanBuffer| members.len() > MOST_BITS_SEARCHED || members.count_set_bits() > 0;
        !common.range.is_empty() && common.members.as_ref().is_none_or(has_member)
    }

    /// Which of the array's values are in the set. No NULL is.
    pub fn contains(&self, array: &ArrayRef) -> Option<BooleanBuffer> {
        let found = with_whole!(array, values => self.contains_each(values))?;
        Some(array.nulls().map_or_else(|| found.clone(), |valid| &found & valid.inner()))
    }

    fn contains_each<T: Whole>(&self, values: &[T]) -> BooleanBuffer {
        let Self { range, members } = self.within(&(T::LEAST.into()..=T::GREATEST.into()));
        let (Ok(least), Ok(greatest), false) =
            (T::try_from(*range.start()), T::try_from(*range.end()), range.is_empty())
        else {
            return BooleanBuffer::new_unset(values.len());
        };
        let is_in_range = |value: T| (value >= least) & (value <= greatest);
        let in_range = |values: &[T]| {
            (0..).zip(values).fold(0_u64, |word, (bit, value)| word | u64::from(is_in_range(*value)) << bit)
        };
        let Some(members) = members else { return in_words(values, in_range) };
        let bytes = members.values();
        let Some(last) = bytes.len().checked_sub(1) else { return BooleanBuffer::new_unset(values.len()) };
        let shift = members.offset().wrapping_sub(widened(least) as usize);
        // Without a branch, which would be mispredicted half the time. A value out of range reads any bit.
        let add_bit = |word: u64, value: &T| {
            let bit = (widened(*value) as usize).wrapping_add(shift);
            word << 1 | u64::from(bytes[(bit / 8).min(last)]) >> (bit % 8) & 1
        };
        in_words(values, |values| in_range(values) & values.iter().rev().fold(0, add_bit))
    }
}

/// A word for each 64 values. With that length known, the compiler can vectorise `word`.
#[inline]
fn in_words<T>(values: &[T], word: impl Fn(&[T]) -> u64) -> BooleanBuffer {
    let (whole, rest) = values.as_chunks::<64>();
    let words: Vec<_> = whole.iter().map(|values| word(values)).chain([word(rest)]).map(u64::to_le).collect();
    BooleanBuffer::new(words.into(), 0, values.len())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int8Array;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_set_holds_what_a_list_of_its_members_does() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let mut column = |most: usize| -> Vec<Option<i8>> {
                (0..random.random_range(1..most)).map(|_| random.random_bool(0.9).then(|| random.random())).collect()
            };
            let members = [column(40), vec![Some(0)]].concat();
            let tested = column(200);
            let range = i128::from(random.random_range(-200..200))..=i128::from(random.random_range(-200..200));
            let array = |values: &[Option<i8>]| Arc::new(Int8Array::from(values.to_vec())) as ArrayRef;
            let set = NumberSet::of(&[array(&members)], 255).expect("a set");
            let is_member =
                |value: &Option<i8>| members.contains(value) && value.is_some_and(|n| range.contains(&i128::from(n)));
            let found = set.within(&range).contains(&array(&tested)).expect("numbers");
            assert!(found.iter().eq(tested.iter().map(is_member)), "{members:?} {range:?} {tested:?}");
            assert_eq!(set.may_meet(&range), members.iter().any(is_member));
        }
    }
}
