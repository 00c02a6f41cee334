//! Applies a STATE_TTL hint to the joins and the aggregates of its SELECT.

use fuseline_plan::{Diagnostic, NodeId, NodeKind, Operation};

use super::{Binder, Relation};
use crate::Result;
use crate::catalog::Name;

/// Tables of a FROM clause, each with its milliseconds.
#[derive(Default)]
pub(super) struct StateTtls(pub Vec<(Name, i64)>);

impl StateTtls {
    /// What the hint says of these rows, if they are of one table.
    pub fn of(&self, rows: &Relation) -> Option<i64> {
        let is_table = |name: &Name| rows.columns.iter().all(|it| it.qualifier.as_deref() == Some(&name.text));
        self.0.iter().rfind(|(name, _)| is_table(name)).map(|(_, ttl)| *ttl)
    }

    pub fn check_tables(&self, from: &Relation) -> Result<()> {
        let is_known = |name: &Name| from.columns.iter().any(|it| it.qualifier.as_deref() == Some(&name.text));
        let Some((name, _)) = self.0.iter().find(|(name, _)| !is_known(name)) else { return Ok(()) };
        let error = Diagnostic::new(format!("STATE_TTL names `{}`, which is not in this query's FROM", name.text));
        Err(error.at(name.span).help("name a table of this FROM clause, by its alias if it has one"))
    }
}

impl Binder<'_> {
    pub(super) fn limit_join(&mut self, node: NodeId, sides: [&Relation; 2]) {
        if let NodeKind::Operation(operation) = &mut self.graph.nodes[node].kind
            && let Operation::Join(join) = &mut **operation
            && join.kind.gives_pairs()
        {
            join.ttl_ms = sides.map(|side| self.state_ttls.of(side));
        }
    }

    /// Gives the aggregates from the node `first` on a time to live.
    pub(super) fn limit_aggregates(&mut self, first: NodeId, ttl_ms: Option<i64>) {
        for node in &mut self.graph.nodes[first..] {
            if let NodeKind::Operation(operation) = &mut node.kind
                && let Operation::Aggregate(aggregate) = &mut **operation
            {
                aggregate.ttl_ms = ttl_ms;
            }
        }
    }
}
