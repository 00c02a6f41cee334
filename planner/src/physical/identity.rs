//! Gives each operator a name, for people, and a uid, for its state. Both are unique in the job.

use std::collections::{HashMap, HashSet};

use fuseline_plan::Diagnostic;

use super::Operator;
use crate::label::kind;
use crate::meaning::digest;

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

/// An operator's `@uid`, or else the one for its meaning. Only operators that mean the same are told
/// apart by their order in the script. One without state is named after its first input.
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
    let mut uids: Vec<String> = Vec::with_capacity(operators.len());
    for operator in operators {
        uids.push(match (&operator.annotations.uid, &operator.identity) {
            (Some(uid), _) => uid.clone(),
            (None, Some(identity)) => registry.claim(identity.uid.clone()),
            (None, None) => {
                let input = operator.inputs.first().map(|edge| uids[edge.from].as_str());
                registry.claim(format!("{}-{}", kind(&operator.operation).to_lowercase(), digest(input)))
            }
        });
    }
    Ok(uids)
}
