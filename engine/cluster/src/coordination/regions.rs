//! Failover regions: the sets of subtasks that channels connect, and that so must restart together.

use fuseline_plan::{JobGraph, SubtaskId};

pub(super) type RegionId = usize;

pub(super) struct Regions {
    /// By vertex and subtask.
    region_of: Vec<Vec<RegionId>>,
    members: Vec<Vec<SubtaskId>>,
}

impl Regions {
    /// Takes time near linear in the subtasks at the ends of the edges, however many channels there are.
    pub fn of(graph: &JobGraph) -> Self {
        let (mut sets, mut firsts) = (DisjointSets::default(), Vec::new());
        for vertex in &graph.vertices {
            let first = sets.add(vertex.parallelism);
            firsts.push(first);
            for edge in &vertex.inputs {
                let mut joined = 0..0;
                for index in 0..vertex.parallelism {
                    let senders = graph.vertices[edge.from].parallelism;
                    let peers = edge.partitioning.strategy().peers(index, vertex.parallelism, senders);
                    // Peers that the subtask before had too are in one set already.
                    let distinct = if peers == joined { 1 } else { peers.len() };
                    for peer in peers.clone().take(distinct) {
                        sets.join(first + index as usize, firsts[edge.from] + peer as usize);
                    }
                    joined = peers;
                }
            }
        }
        let mut regions = Self { region_of: vec![Vec::new(); firsts.len()], members: Vec::new() };
        let mut numbers = vec![None; sets.parents.len()];
        for (vertex, first) in firsts.into_iter().enumerate() {
            for index in 0..graph.vertices[vertex].parallelism {
                let region = *numbers[sets.root(first + index as usize)].get_or_insert(regions.count());
                regions.members.resize_with(regions.count().max(region + 1), Vec::new);
                regions.members[region].push(SubtaskId { vertex, index });
                regions.region_of[vertex].push(region);
            }
        }
        regions
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn containing(&self, subtask: SubtaskId) -> RegionId {
        self.region_of[subtask.vertex][subtask.index as usize]
    }

    pub fn members(&self, region: RegionId) -> &[SubtaskId] {
        &self.members[region]
    }
}

#[derive(Default)]
struct DisjointSets {
    parents: Vec<usize>,
}

impl DisjointSets {
    /// Adds sets of one element, and returns the first.
    fn add(&mut self, count: u32) -> usize {
        let first = self.parents.len();
        self.parents.extend(first..first + count as usize);
        first
    }

    fn root(&mut self, mut element: usize) -> usize {
        while self.parents[element] != element {
            self.parents[element] = self.parents[self.parents[element]];
            element = self.parents[element];
        }
        element
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.root(one), self.root(other));
        self.parents[one.max(other)] = one.min(other);
    }
}

#[cfg(test)]
mod tests {
    use fuseline_plan::Partitioning::{Forward, Rebalance, Rescale};

    use super::super::tests::graph;
    use super::*;

    fn check(graph: &JobGraph, sizes: &[usize]) {
        assert_eq!(Regions::of(graph).members.iter().map(Vec::len).collect::<Vec<_>>(), sizes);
    }

    #[test]
    fn a_region_is_what_channels_connect() {
        check(&graph(&[(2, &[]), (2, &[(0, Forward)])]), &[2, 2]);
        check(&graph(&[(2, &[]), (5, &[(0, Rescale)])]), &[4, 3]);
        check(&graph(&[(5, &[]), (2, &[(0, Rescale)])]), &[4, 3]);
        check(&graph(&[(2, &[]), (1, &[]), (3, &[(0, Rebalance)])]), &[5, 1]);
        check(&graph(&[(2, &[]), (1, &[]), (2, &[(0, Forward), (1, Rebalance)])]), &[5]);
    }

    #[test]
    fn a_billion_channels_are_not_visited() {
        check(&graph(&[(32_768, &[]), (32_768, &[(0, Rebalance)])]), &[65_536]);
    }
}
