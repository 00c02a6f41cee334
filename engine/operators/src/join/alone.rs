//! When a join emits a row without a partner: padded with NULLs, or as all there is to its result.

use fuseline_plan::{JoinKind, Side};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alone {
    Never,
    IfUnmatched,
    IfMatched,
    Marked,
    UpToMatches,
    BeyondMatches,
}

/// How often a row is in the result alone, and with which mark.
#[derive(Clone, Copy, Default)]
pub struct Shown {
    pub copies: u64,
    pub mark: bool,
}

impl Alone {
    pub fn of(kind: JoinKind, side: Side) -> Self {
        match (kind, side) {
            (JoinKind::Semi, Side::Left) => Self::IfMatched,
            (JoinKind::Mark, Side::Left) => Self::Marked,
            (JoinKind::IntersectAll, Side::Left) => Self::UpToMatches,
            (JoinKind::ExceptAll, Side::Left) => Self::BeyondMatches,
            _ if kind.keeps_unmatched(side) => Self::IfUnmatched,
            _ => Self::Never,
        }
    }

    #[inline]
    pub fn shown(self, copies: u64, matches: u64) -> Shown {
        let copies = match self {
            Self::Marked => copies,
            Self::IfUnmatched if matches == 0 => copies,
            Self::IfMatched if matches > 0 => copies,
            Self::UpToMatches => copies.min(matches),
            Self::BeyondMatches => copies.saturating_sub(matches),
            Self::Never | Self::IfUnmatched | Self::IfMatched => 0,
        };
        Shown { copies, mark: self == Self::Marked && matches > 0 }
    }
}
