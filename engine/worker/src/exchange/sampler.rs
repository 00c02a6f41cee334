//! Finds the commonest key on an edge, from a few rows now and then, so that a hot key can be named.

use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use fuseline_expr::text::write_value;
use fuseline_expr::{Expr, Type, Zone};

/// A sample takes one in so many rows until it is full, and then the sampler rests.
const SPARSENESS: usize = 8;
const SAMPLE_SIZE: usize = 100;
const REST: Duration = Duration::from_millis(250);
/// Of a longer value, only the start is kept.
const VALUE_BYTES: usize = 80;

pub struct KeySampler {
    types: Vec<Type>,
    zone: Zone,
    sample: Vec<Vec<u8>>,
    rests_since: Option<Instant>,
    random: fastrand::Rng,
    /// The commonest key of a full sample and its percentage, until it is taken.
    pub verdict: Option<(String, u8)>,
}

impl KeySampler {
    pub fn new(keys: &[Expr], zone: &Zone) -> Self {
        let (types, random) = (keys.iter().map(|key| key.ty.clone()).collect(), fastrand::Rng::new());
        Self { types, zone: zone.clone(), sample: Vec::new(), rests_since: None, random, verdict: None }
    }

    pub fn look_at(&mut self, keys: &[ArrayRef], rows: usize) {
        if self.rests_since.is_some_and(|since| since.elapsed() < REST) {
            return;
        }
        for _ in 0..rows.div_ceil(SPARSENESS).min(SAMPLE_SIZE - self.sample.len()) {
            let row = self.random.usize(..rows);
            self.sample.push(self.text(keys, row));
        }
        if self.sample.len() == SAMPLE_SIZE {
            self.sample.sort_unstable();
            let commonest = self.sample.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
            self.verdict =
                commonest.map(|run| (String::from_utf8_lossy(&run[0]).into(), (100 * run.len() / SAMPLE_SIZE) as u8));
            self.sample.clear();
            self.rests_since = Some(Instant::now());
        }
    }

    fn text(&self, keys: &[ArrayRef], row: usize) -> Vec<u8> {
        let mut text = Vec::new();
        for (at, (column, ty)) in keys.iter().zip(&self.types).enumerate() {
            let quote = if ty.kind.is_text() && column.is_valid(row) { "'" } else { "" };
            text.extend([if at > 0 { ", " } else { "" }, quote].into_iter().flat_map(str::bytes));
            let limit = text.len() + VALUE_BYTES;
            write_value(&mut text, column, row, ty, &self.zone);
            if text.len() > limit {
                text.truncate(limit);
                text.extend("…".bytes());
                text.shrink_to_fit();
            }
            text.extend(quote.bytes());
        }
        text
    }
}
