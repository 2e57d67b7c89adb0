//! When a search may stop. It goes by how many better rows it expects among those that it has not looked at.

/// Of the rows that are asked for, the share that each of the two steps may expect to miss. The tails of real data are
/// heavier than those assumed here, so the share that is missed is several times this.
const MISSED_SHARE: f32 = 0.003;
const LEAST_SAMPLES: usize = 4;
const LEAST_RECENT: usize = 8;

fn median(values: &mut [f32]) -> f32 {
    values.sort_unstable_by(f32::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// Whether partitions at these distances are unlikely to hold a row that is nearer than `worst`.
///
/// A gap is the distance of a partition's nearest row less that of its centre. As the least of many values, gaps follow
/// a Gumbel distribution, which is fitted to the latest of them by their median and their median deviation.
pub fn has_probed_enough(gaps: &[f32], centres: &[f32], worst: f32, wanted: usize) -> bool {
    const DEVIATION_IN_SCALES: f32 = 0.767;
    if gaps.len() < LEAST_SAMPLES || worst == f32::INFINITY {
        return false;
    }
    let mut recent = gaps[gaps.len().saturating_sub((gaps.len() / 2).max(LEAST_RECENT))..].to_vec();
    let usual = median(&mut recent);
    recent.iter_mut().for_each(|gap| *gap = (*gap - usual).abs());
    let scale = (median(&mut recent) / DEVIATION_IN_SCALES).max(f32::MIN_POSITIVE);
    let expected: f32 = centres.iter().map(|centre| ((worst - centre - usual) / scale).exp()).sum();
    expected * std::f32::consts::LN_2 < MISSED_SHARE * wanted as f32
}

/// How far an index's estimates have been from the true distances.
#[derive(Default)]
pub struct Errors {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Errors {
    pub fn add(&mut self, estimate: f32, distance: f32) {
        let error = f64::from(distance) - f64::from(estimate);
        if error.is_finite() {
            self.count += 1.0;
            self.sum += error;
            self.squares += error * error;
        }
    }

    /// Whether rows with these estimates are unlikely to be nearer than `worst`. The errors are taken to be logistic.
    pub fn rule_out(&self, estimates: impl Iterator<Item = f32>, worst: f32, wanted: usize) -> bool {
        const SCALES_IN_A_DEVIATION: f64 = 1.8;
        let mean = self.sum / self.count;
        let deviation = (self.squares / self.count - mean * mean).max(f64::MIN_POSITIVE).sqrt();
        let chance = |estimate: f32| {
            let margin = f64::from(estimate) + mean - f64::from(worst);
            // Rows that tie with the worst would not make the answer better.
            if margin >= 0.0 && deviation <= f64::from(worst.abs() * f32::EPSILON).max(1e-30) {
                return 0.0;
            }
            1.0 / (1.0 + (SCALES_IN_A_DEVIATION * margin / deviation).exp())
        };
        estimates.map(chance).sum::<f64>() < f64::from(MISSED_SHARE) * wanted as f64
    }
}
