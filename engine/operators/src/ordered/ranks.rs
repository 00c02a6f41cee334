//! Finds the rows of a partition that a Top-N keeps.

use fuseline_expr::{Chunk, Result};
use fuseline_plan::{Ordered, Ranking, Top, Work};

use super::store::Store;

/// A row and its rank.
pub type Ranked = (u32, i64);

/// How many rows of a partition can ever matter, as far as a count alone can tell.
pub fn most_rows(plan: &Ordered) -> usize {
    match plan.work {
        Work::Top(Top { ranking: Ranking::RowNumber, last, .. }) if !plan.input_updates => last as usize,
        _ => usize::MAX,
    }
}

impl Store {
    /// How many rows have at most this rank, or more if that is all of them.
    pub fn rows_up_to(&self, partition: u32, ranking: Ranking, rank: u64) -> usize {
        let after_peers = |position| self.nth(partition, position).map(|id| self.peers_end(partition, id));
        match (ranking, rank as usize) {
            (Ranking::RowNumber, rank) | (_, rank @ 0) => rank,
            (Ranking::Rank, rank) => after_peers(rank - 1).unwrap_or(usize::MAX),
            (Ranking::DenseRank, rank) => (0..rank).try_fold(0, |end, _| after_peers(end)).unwrap_or(usize::MAX),
        }
    }

    /// Appends the rows that `top` keeps. `ids` is scratch space.
    pub fn ranked(&self, partition: u32, top: &Top, ids: &mut Vec<u32>, ranked: &mut Vec<Ranked>) {
        let [start, end] = [top.first - 1, top.last].map(|rank| self.rows_up_to(partition, top.ranking, rank));
        ids.clear();
        self.list(partition, start..end, ids);
        let mut rank = (top.first - 1) as i64;
        for (at, id) in ids.iter().enumerate() {
            rank = match top.ranking {
                Ranking::RowNumber => rank + 1,
                _ if at > 0 && self.forest.compare_keys(ids[at - 1], *id).is_eq() => rank,
                Ranking::Rank => (start + at + 1) as i64,
                Ranking::DenseRank => rank + 1,
            };
            ranked.push((*id, rank));
        }
    }

    pub fn ranked_columns(&self, ranked: impl Iterator<Item = Ranked>, shows_rank: bool) -> Result<Chunk> {
        let (ids, ranks): (Vec<_>, Vec<_>) = ranked.unzip();
        let mut chunk = self.columns(&ids)?;
        chunk.columns.extend(shows_rank.then(|| super::integers(ranks)));
        Ok(chunk)
    }
}
