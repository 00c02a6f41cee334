//! Gives each operator a name, for people, and a uid, for its state. Both are unique in the job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use fuseline_plan::{Diagnostic, Operation, Sink, Window, WindowShape};
use xxhash_rust::xxh3::Xxh3;

use super::Operator;
use crate::label::kind;

/// Hands out each text once; a later claimant gets it with a number.
struct Registry {
    separator: &'static str,
    taken: HashSet<String>,
    last_numbers: HashMap<String, usize>,
}

impl Registry {
    fn new(separator: &'static str) -> Self {
        Self { separator, taken: HashSet::new(), last_numbers: HashMap::new() }
    }

    fn claim(&mut self, wanted: String) -> String {
        let mut given = wanted.clone();
        let number = self.last_numbers.entry(wanted.clone()).or_insert(1);
        while !self.taken.insert(given.clone()) {
            *number += 1;
            given = format!("{wanted}{}{number}", self.separator);
        }
        given
    }
}

/// Names that the script gives are served first.
pub(super) fn names(operators: &[Operator]) -> Vec<String> {
    let mut registry = Registry::new(" #");
    let given: Vec<_> =
        operators.iter().map(|it| it.annotations.name.clone().map(|name| registry.claim(name))).collect();
    given.into_iter().zip(operators).map(|(name, it)| name.unwrap_or_else(|| registry.claim(it.label()))).collect()
}

/// An operator's `@uid`, or else a digest of its kind, keys, window and source tables. Only operators
/// that agree in all of those are told apart by their order in the script.
pub(super) fn uids(operators: &[Operator]) -> Result<Vec<String>, Diagnostic> {
    let mut registry = Registry::new("-");
    for operator in operators {
        if let Some(uid) = &operator.annotations.uid
            && registry.claim(uid.clone()) != *uid
        {
            return Err(Diagnostic::new(format!("two operators have the uid `{uid}`"))
                .at(operator.span)
                .label("this is the second")
                .help("a uid names one operator's state; give each its own"));
        }
    }
    let uids = operators.iter().zip(lineages(operators)).map(|(operator, lineage)| {
        operator.annotations.uid.clone().unwrap_or_else(|| {
            let traits = distinguishing_traits(operator, operators);
            let digest = digest(lineage.digest, traits.iter().map(String::as_str));
            registry.claim(format!("{}-{digest:016x}", kind(&operator.operation).to_lowercase()))
        })
    });
    Ok(uids.collect())
}

/// The tables that an operator's rows come from.
struct Lineage<'a> {
    tables: BTreeSet<&'a str>,
    digest: u64,
}

fn lineages(operators: &[Operator]) -> Vec<Rc<Lineage<'_>>> {
    let mut lineages: Vec<Rc<Lineage>> = Vec::with_capacity(operators.len());
    for operator in operators {
        let tables: BTreeSet<&str> = match (&operator.operation, operator.inputs.as_slice()) {
            (_, [only]) => {
                lineages.push(Rc::clone(&lineages[only.from]));
                continue;
            }
            (Operation::Source(source), _) => BTreeSet::from([source.table.name.as_str()]),
            (_, edges) => edges.iter().flat_map(|edge| &lineages[edge.from].tables).copied().collect(),
        };
        lineages.push(Rc::new(Lineage { digest: digest(0, tables.iter().copied()), tables }));
    }
    lineages
}

/// Spelled out here and not by `Debug`, as saved state depends on every letter.
fn distinguishing_traits(operator: &Operator, operators: &[Operator]) -> Vec<String> {
    let keys = 0..operator.grouping_keys().map_or(0, <[usize]>::len);
    let mut traits: Vec<String> = keys.map(|key| operator.columns[key].name.clone()).collect();
    match &operator.operation {
        Operation::WindowAggregate(aggregate) => traits.push(match aggregate.window {
            Window { shape: WindowShape::Tumble { size }, offset } => format!("tumble {size} {offset}"),
            Window { shape: WindowShape::Hop { slide, size }, offset } => format!("hop {slide} {size} {offset}"),
        }),
        Operation::Rolling(rolling) => {
            let input = &operators[operator.inputs[0].from].columns;
            traits.extend(rolling.keys.iter().map(|key| key.display(input).to_string()));
            traits.extend([crate::label::rolling_name(rolling.function).into(), input[rolling.column].name.clone()]);
        }
        Operation::Sink(Sink::Table(table)) => traits.push(table.name.clone()),
        _ => {}
    }
    traits
}

fn digest<'a>(seed: u64, parts: impl Iterator<Item = &'a str>) -> u64 {
    let mut hasher = Xxh3::with_seed(seed);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part.as_bytes());
    }
    hasher.digest()
}
