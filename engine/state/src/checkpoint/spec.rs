//! What state a job has, and what becomes of saved state when another job restores it.
//!
//! The names of the fields of [`StateSpec`] and [`StatePart`] are part of the stored format.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The state of one operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateSpec {
    pub uid: String,
    /// For people. It is never compared.
    pub description: String,
    pub role: StateRole,
    /// What must be the same for any of the state to fit: the kind, the keys' types, the window.
    pub shape: String,
    pub parts: Vec<StatePart>,
    /// If it reads retractions, the uids of the nearest operators with state before it.
    pub retracted_by: Vec<String>,
    /// The uids of the sinks that its rows reach.
    pub sinks: Vec<String>,
    /// A digest of the filters before it. They may change, but they tell twins apart.
    #[serde(default)]
    pub filters: Option<String>,
    /// If it reads retractions, a digest of what decides which ones come.
    #[serde(default)]
    pub changes: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateRole {
    /// Positions in splits, or a watermark. Starting without them loses nothing.
    #[default]
    #[serde(rename = "progress")]
    Progress,
    /// Aggregate calls, each of which can be added or dropped alone.
    #[serde(rename = "calls")]
    Calls,
    /// Stored rows, which are of no use if they lack a column.
    #[serde(rename = "rows")]
    Rows,
}

/// An aggregate call, or a column of stored rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatePart {
    /// The identity by which it is stored.
    pub id: String,
    pub description: String,
    #[serde(rename = "type")]
    pub ty: String,
    /// Whether a call that started empty would give NULL where its type promises a value.
    pub never_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Kept,
    New,
    Dropped,
    /// Going on would give wrong answers, so no flag allows it.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateFate {
    pub uid: String,
    /// The operator's description.
    pub operator: String,
    /// The aggregate call, if this is not about the whole operator.
    pub part: Option<String>,
    pub fate: Fate,
    /// Empty for state that is kept.
    pub reason: String,
    /// Whether the user must ask for it: state is lost, or a result starts empty.
    pub needs_flag: bool,
}

/// The fate of each operator and call of `wanted`, and then of those that only `saved` has.
pub fn compare(saved: &[StateSpec], wanted: &[StateSpec]) -> Vec<StateFate> {
    let mut left: HashMap<&str, &StateSpec> = saved.iter().map(|spec| (&*spec.uid, spec)).collect();
    let mut fates = Vec::new();
    for spec in wanted {
        let resumes_midway = spec.retracted_by.iter().any(|uid| saved.iter().any(|old| old.uid == *uid));
        match left.remove(&*spec.uid) {
            Some(old) if old.shape != spec.shape => fates.push(spec.fate(None, Fate::Refused, &reshaped(old, spec))),
            Some(old) if swapped(old, spec, wanted) || swapped(spec, old, saved) => {
                fates.push(spec.fate(None, Fate::Refused, SWAPPED))
            }
            Some(old) if differ(&old.changes, &spec.changes) => fates.push(spec.fate(None, Fate::Refused, REFILTERED)),
            Some(old) => fates.extend(compare_parts(old, spec)),
            None => fates.push(spec.starts_empty(None, resumes_midway, "nothing was saved under its uid")),
        }
    }
    let dropped = saved.iter().filter(|old| left.contains_key(&*old.uid));
    fates.extend(dropped.map(|old| old.fate(None, Fate::Dropped, "the job has no operator with its uid")));
    fates
}

const NEVER_EMPTY: &str = "no such call was saved, and its type is NOT NULL, so it has no result for the saved windows; \
                           run this job from the start";
const REFILTERED: &str = "a filter or a column of its updating input has changed, so the retractions to come would \
                          not match the rows that it holds; undo that edit, or run this query from the start";
const SWAPPED: &str = "it is told from a similar operator only by their order, which has changed; \
                       keep the order of the statements, and add new ones at the end";

fn reshaped(old: &StateSpec, new: &StateSpec) -> String {
    format!("it was saved as `{}` and is now `{}`; give it another uid to start it empty", old.shape, new.shape)
}

fn differ(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_some() && other.is_some() && one != other
}

/// Whether, in the job of `other`, it is a twin with the same digest that has the sinks or the filters of `one`.
fn swapped(one: &StateSpec, other: &StateSpec, others_job: &[StateSpec]) -> bool {
    let feeds_them = |spec: &StateSpec| spec.sinks.iter().any(|sink| one.sinks.contains(sink));
    let is_twin = |spec: &StateSpec| spec.uid.split('-').take(2).eq(other.uid.split('-').take(2));
    let twins = || others_job.iter().filter(|twin| is_twin(twin));
    (!feeds_them(other) && twins().any(feeds_them))
        || (differ(&one.filters, &other.filters) && twins().any(|twin| twin.filters == one.filters))
}

fn compare_parts(old: &StateSpec, new: &StateSpec) -> Vec<StateFate> {
    let has = |spec: &StateSpec, part: &StatePart| spec.parts.iter().any(|it| it.id == part.id && it.ty == part.ty);
    let retracted = !new.retracted_by.is_empty();
    let mut fates = vec![new.fate(None, Fate::Kept, "")];
    if new.role == StateRole::Calls {
        fates.extend(new.parts.iter().map(|part| match has(old, part) {
            true => new.fate(Some(part), Fate::Kept, ""),
            false if part.never_empty => new.fate(Some(part), Fate::Refused, NEVER_EMPTY),
            false => new.starts_empty(Some(part), retracted, "no such call was saved"),
        }));
        let dropped = old.parts.iter().filter(|part| !has(new, part));
        fates.extend(dropped.map(|part| new.fate(Some(part), Fate::Dropped, "the query no longer has this call")));
    } else if let Some(part) = new.parts.iter().find(|part| !has(old, part)) {
        let reason = format!("its saved rows lack the column `{}`", part.description);
        fates = vec![new.starts_empty(None, retracted, &reason)];
    }
    fates
}

impl StateSpec {
    fn fate(&self, part: Option<&StatePart>, fate: Fate, reason: &str) -> StateFate {
        StateFate {
            uid: self.uid.clone(),
            operator: self.description.clone(),
            part: part.map(|part| part.description.clone()),
            fate,
            reason: reason.into(),
            needs_flag: fate != Fate::Kept && (fate != Fate::New || self.role != StateRole::Progress),
        }
    }

    fn starts_empty(&self, part: Option<&StatePart>, retracted: bool, reason: &str) -> StateFate {
        if !retracted {
            return self.fate(part, Fate::New, reason);
        }
        let reason = format!(
            "{reason}, and it cannot start empty, as its input would retract rows that it never saw; \
             run this query from the start"
        );
        self.fate(part, Fate::Refused, &reason)
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Kept => "kept",
            Self::New => "new",
            Self::Dropped => "dropped",
            Self::Refused => "refused",
        })
    }
}

impl fmt::Display for StateFate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.fate)?;
        self.part.iter().try_for_each(|part| write!(f, "{part} of "))?;
        f.write_str(&self.operator)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.reason) }
    }
}
