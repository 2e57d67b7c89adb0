//! Estimates distances from the codes of an `IVF_SQ` index, which have one byte for each dimension.
//!
//! Lance calls a function of floats for each row. Here eight rows are widened once, and then cost each query one pass of
//! 16-bit products, in vector instructions.

use std::ops::Range;

use lance_linalg::distance::DistanceType;
use wide::{i16x16, i32x8, u8x16};

/// Codes count from here, so that the weights stay small.
const MIDDLE_CODE: u8 = 128;
const LANES: usize = 16;
/// Their sums stay in registers, and share each load of a query's weights.
pub const ROWS_AT_ONCE: usize = 8;

/// The codes of a few rows, ready for any number of queries.
pub struct CodedRows {
    /// Dimensions that fill up the last lanes are zero.
    codes: Vec<[i16x16; ROWS_AT_ONCE]>,
    squares: [f32; ROWS_AT_ONCE],
}

impl CodedRows {
    pub fn new(dimension: usize) -> Self {
        Self { codes: vec![Default::default(); dimension.div_ceil(LANES)], squares: [0.0; ROWS_AT_ONCE] }
    }

    #[inline]
    pub fn load(&mut self, row: usize, codes: &[u8]) {
        let mut squares = i32x8::ZERO;
        let mut widen = |rows: &mut [i16x16; ROWS_AT_ONCE], codes: [u8; LANES]| {
            let wide = i16x16::from(u8x16::new(codes)) - i16::from(MIDDLE_CODE);
            squares += wide.dot(wide);
            rows[row] = wide;
        };
        let (whole, rest) = codes.as_chunks();
        for (rows, codes) in self.codes.iter_mut().zip(whole) {
            widen(rows, *codes);
        }
        if let Some(rows) = self.codes.get_mut(whole.len()) {
            widen(rows, std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(MIDDLE_CODE)));
        }
        self.squares[row] = squares.reduce_add() as f32;
    }

    /// They cannot overflow: see [`Weights::new`].
    #[inline]
    fn products(&self, weights: &[i16x16]) -> [f32; ROWS_AT_ONCE] {
        let mut sums = [i32x8::ZERO; ROWS_AT_ONCE];
        for (rows, weights) in self.codes.iter().zip(weights) {
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum += row.dot(*weights);
            }
        }
        let totals = i32x8::transpose(sums).into_iter().fold(i32x8::ZERO, |total, part| total + part);
        totals.round_float().to_array()
    }
}

/// A query as the terms of `constant + per_product * (codes . weights) + per_square * (codes . codes)`.
pub struct Weights {
    weights: Vec<i16x16>,
    constant: f32,
    per_product: f32,
    per_square: f32,
}

impl Weights {
    pub const MOST_DIMENSIONS: usize = 1 << 16;

    /// `bounds` are the values that the codes 0 and 255 stand for. For the cosine, `query` has the length 1.
    pub fn new(query: &[f32], bounds: &Range<f64>, metric: DistanceType) -> Self {
        let step = (bounds.end - bounds.start) / 255.0;
        // Lance rounds down, so a code stands for the middle of its step.
        let middle = bounds.start + (f64::from(MIDDLE_CODE) + 0.5) * step;
        let is_dot = metric == DistanceType::Dot;
        let terms: Vec<f64> = query.iter().map(|value| f64::from(*value) - if is_dot { 0.0 } else { middle }).collect();
        let greatest_weight = (i32::MAX as usize / (MIDDLE_CODE as usize * query.len())).min(i16::MAX as usize);
        let unit =
            terms.iter().fold(f64::MIN_POSITIVE, |greatest, term| term.abs().max(greatest)) / greatest_weight as f64;
        let weight = |term: &f64| (term / unit).round() as i16;
        let lanes = |terms: &[f64]| i16x16::new(std::array::from_fn(|lane| terms.get(lane).map_or(0, weight)));
        let weights = terms.chunks(LANES).map(lanes).collect();
        if is_dot {
            let constant = 1.0 - middle * terms.iter().sum::<f64>();
            return Self { weights, constant: constant as f32, per_product: (-step * unit) as f32, per_square: 0.0 };
        }
        // Between vectors of length 1, the cosine distance is half the squared one.
        let share = if metric == DistanceType::Cosine { 0.5 } else { 1.0 };
        Self {
            weights,
            constant: (share * terms.iter().map(|term| term * term).sum::<f64>()) as f32,
            per_product: (share * -2.0 * step * unit) as f32,
            per_square: (share * step * step) as f32,
        }
    }

    #[inline]
    pub fn distances(&self, rows: &CodedRows) -> [f32; ROWS_AT_ONCE] {
        let products = rows.products(&self.weights);
        std::array::from_fn(|row| {
            self.constant + self.per_product * products[row] + self.per_square * rows.squares[row]
        })
    }
}
