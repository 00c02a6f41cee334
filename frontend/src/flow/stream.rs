//! What is known of a stream between two stages.

use fuseline_expr::{Expr, Field, Layout, Type, build};
use fuseline_plan::{Diagnostic, NodeId, Span, Window, WindowTime};

use crate::Result;

#[derive(Clone)]
pub(super) struct Stream {
    pub node: NodeId,
    pub columns: Vec<Field>,
    pub time: Time,
    /// Those of a `key_by` that no operator has followed yet.
    pub keys: Vec<Expr>,
    /// A window that awaits its aggregate.
    pub window: Option<(Window, WindowTime)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Time {
    /// The stream never had a watermark.
    Processing,
    /// The column that the watermark is about.
    Event(usize),
    /// It had one, whose column did not get past this stage. A window must not fall back on the clock unasked.
    LostAt(&'static str),
}

impl Stream {
    pub fn new(node: NodeId, columns: Vec<Field>, time: Time) -> Self {
        Self { node, columns, time, keys: Vec::new(), window: None }
    }

    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.columns[at].ty.clone())
    }

    pub fn all_columns(&self) -> Vec<Expr> {
        (0..self.columns.len()).map(|at| self.column(at)).collect()
    }

    /// Widens the columns and the time to those of a union with `other`, which is written at `span`.
    pub fn unite(&mut self, other: &Stream, span: Span) -> Result<()> {
        let mismatch = |message: String| {
            let describe = |stream: &Stream| {
                let columns = stream.columns.iter().map(|column| format!("{} {}", column.name, column.ty.kind));
                columns.collect::<Vec<_>>().join(", ")
            };
            let help = format!("use map(...) to give it the columns ({})", describe(self));
            Diagnostic::new(message).at(span).label(format!("has ({})", describe(other))).help(help)
        };
        if other.columns.len() != self.columns.len() {
            return Err(mismatch("the streams of a union must have the same number of columns".into()));
        }
        let mut united = Vec::new();
        for (ours, theirs) in self.columns.iter().zip(&other.columns) {
            if ours.name != theirs.name && self.columns.iter().any(|column| column.name == theirs.name) {
                return Err(mismatch(format!(
                    "`{}` is not at the same place in the streams of this union",
                    theirs.name
                )));
            }
            if !stored_alike(&ours.ty, &theirs.ty) {
                return Err(mismatch(format!("`{}` has different types in the streams of this union", ours.name)));
            }
            united.push(Field::new(&ours.name, build::common_type(&[ours.ty.clone(), theirs.ty.clone()])?));
        }
        self.columns = united;
        if self.time != other.time {
            self.time = Time::LostAt("union");
        }
        Ok(())
    }
}

/// Whether values of both types can share an edge, which converts nothing.
fn stored_alike(a: &Type, b: &Type) -> bool {
    match (a.layout(), b.layout(), a.kind.element().zip(b.kind.element())) {
        (Layout::Text, Layout::Text, _) | (Layout::Bytes, Layout::Bytes, _) => true,
        (_, _, Some((a, b))) => stored_alike(&a, &b),
        (Layout::Struct, Layout::Struct, _) => {
            let (a, b) = (a.kind.fields(), b.kind.fields());
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| stored_alike(&a.ty, &b.ty))
        }
        _ => a.kind == b.kind,
    }
}

impl Time {
    /// The time after a stage that computes these columns.
    pub fn through(self, projection: &[Expr], stage: &'static str) -> Self {
        let Self::Event(column) = self else { return self };
        projection.iter().position(|expr| expr.as_column() == Some(column)).map_or(Self::LostAt(stage), Self::Event)
    }

    /// The time after a stage whose rows carry the times of older ones.
    pub fn lost_at(self, stage: &'static str) -> Self {
        self.through(&[], stage)
    }
}
