//! Decides which of an edge's channels each row takes.

use arrow::array::UInt32Array;
use fuseline_expr::{Chunk, Context, Evaluator, Result};
use fuseline_plan::Partitioning;
use fuseline_state::{key_groups, owner_of};

use super::sampler::KeySampler;

pub struct Partitioner {
    targets: usize,
    rule: Rule,
}

enum Rule {
    First,
    All,
    /// Even runs of rows. The odd rows go to the targets from `next` on.
    Deal {
        next: usize,
    },
    Random(fastrand::Rng),
    /// `owners` has the target of each key group.
    Keyed {
        keys: Vec<Evaluator>,
        owners: Vec<u32>,
        sampler: Box<KeySampler>,
    },
}

impl Partitioner {
    /// Senders start dealing at different targets, by their `subtask`, so that single rows spread too.
    pub fn new(
        partitioning: &Partitioning,
        subtask: u32,
        targets: usize,
        max_parallelism: u32,
        context: &Context,
    ) -> Result<Self> {
        let rule = match partitioning {
            Partitioning::Hash(keys) if targets > 1 => Rule::Keyed {
                keys: keys.iter().map(|key| Evaluator::new(key, context)).collect::<Result<_>>()?,
                owners: (0..max_parallelism).map(|group| owner_of(group, max_parallelism, targets as u32)).collect(),
                sampler: Box::new(KeySampler::new(keys, &context.zone)),
            },
            Partitioning::Shuffle if targets > 1 => Rule::Random(fastrand::Rng::new()),
            Partitioning::Hash(_) | Partitioning::Shuffle | Partitioning::Global => Rule::First,
            Partitioning::Broadcast => Rule::All,
            Partitioning::Forward | Partitioning::Rebalance | Partitioning::Rescale => {
                Rule::Deal { next: subtask as usize % targets }
            }
        };
        Ok(Self { targets, rule })
    }

    /// The commonest key of a sample and its percentage, once for each sample.
    pub fn take_frequent_key(&mut self) -> Option<(String, u8)> {
        if let Rule::Keyed { sampler, .. } = &mut self.rule { sampler.verdict.take() } else { None }
    }

    /// Each target that gets rows, with its rows in their order.
    pub fn split(&mut self, chunk: &Chunk) -> Result<Vec<(usize, Chunk)>> {
        let targets = self.targets;
        match &mut self.rule {
            Rule::First => Ok(vec![(0, chunk.clone())]),
            Rule::All => Ok((0..targets).map(|target| (target, chunk.clone())).collect()),
            Rule::Deal { next } => Ok(deal(chunk, targets, next)),
            Rule::Random(random) => scatter(chunk, targets, (0..chunk.rows).map(|_| random.u32(..targets as u32))),
            Rule::Keyed { keys, owners, sampler } => {
                let keys = keys.iter_mut().map(|key| key.evaluate(chunk)).collect::<Result<Vec<_>>>()?;
                sampler.look_at(&keys, chunk.rows);
                let mut groups = Vec::with_capacity(chunk.rows);
                key_groups(&keys, chunk.rows, owners.len() as u32, &mut groups);
                scatter(chunk, targets, groups.iter().map(|group| owners[*group as usize]))
            }
        }
    }
}

fn deal(chunk: &Chunk, targets: usize, next: &mut usize) -> Vec<(usize, Chunk)> {
    let (each, odd) = (chunk.rows / targets, chunk.rows % targets);
    let run = |turn: usize| chunk.slice(turn * each + turn.min(odd), each + usize::from(turn < odd));
    let runs = (0..targets.min(chunk.rows)).map(|turn| ((*next + turn) % targets, run(turn))).collect();
    *next = (*next + odd) % targets;
    runs
}

fn scatter(chunk: &Chunk, targets: usize, choices: impl Iterator<Item = u32>) -> Result<Vec<(usize, Chunk)>> {
    let mut picks: Vec<Vec<u32>> = (0..targets).map(|_| Vec::with_capacity(2 * chunk.rows / targets)).collect();
    for (row, target) in (0..).zip(choices) {
        picks[target as usize].push(row);
    }
    let share = |(target, rows): (usize, Vec<u32>)| {
        Ok((target, if rows.len() == chunk.rows { chunk.clone() } else { chunk.take(&UInt32Array::from(rows))? }))
    };
    picks.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dealing_keeps_the_targets_within_one_row_of_each_other() {
        let (mut totals, mut next, mut dealt) = ([0; 5], 3, 0);
        for rows in [1, 1, 7, 4, 23, 5, 2, 4096] {
            for (target, run) in deal(&Chunk::new(Vec::new(), rows), totals.len(), &mut next) {
                totals[target] += run.rows;
            }
            dealt += rows;
            assert_eq!(totals.iter().sum::<usize>(), dealt);
            assert!(totals.iter().max().unwrap() - totals.iter().min().unwrap() <= 1);
        }
    }
}
