//! Binds joins.
//!
//! The joins of a FROM clause are first a tree, and become nodes only when WHERE has been bound and
//! has given them its terms. So `FROM a, b WHERE ...` is known for what `a JOIN b ON ...` would be.

use fuseline_expr::{CompareOp, Expr, Field, build};
use fuseline_plan::{Diagnostic, Join, JoinKind, Operation, Side, Span};
use sqlparser::ast::{self, JoinConstraint, JoinOperator, ObjectName};

use super::scope::Scope;
use super::subquery::subqueries;
use super::{Binder, Column, Item, Placed, Relation, Role};
use crate::Result;
use crate::catalog::{Name, check_distinct};
use crate::sql::refusal::{Missing, unsupported};
use crate::sql::syntax::name_of;

/// The most joins in a job, with those that subqueries and set operations come down to.
const MAX_JOINS: usize = 1_000;

/// The tables of a FROM clause so far.
pub(super) enum Tables {
    Rows(Relation),
    Join(Box<Joined>),
}

pub(super) struct Joined {
    kind: JoinKind,
    sides: [Tables; 2],
    /// Over `columns`.
    terms: Vec<Expr>,
    columns: Vec<Column>,
    span: Span,
}

impl Tables {
    pub fn columns(&self) -> &[Column] {
        match self {
            Self::Rows(rows) => &rows.columns,
            Self::Join(joined) => &joined.columns,
        }
    }

    /// Gives each term of WHERE that relates the sides of an inner join to that join, and returns the
    /// others. From an equality that can fail on, their order matters, and the planner places them.
    pub fn absorb(&mut self, terms: Vec<Expr>) -> Vec<Expr> {
        let mut in_order = false;
        let stays = |term: &Expr| {
            in_order |= term.can_fail() && term.as_equality().is_some();
            in_order || term.can_fail() || !term.is_deterministic() || !self.take(term)
        };
        let stays: Vec<bool> = terms.iter().map(stays).collect();
        terms.into_iter().zip(stays).filter_map(|(term, stays)| stays.then_some(term)).collect()
    }

    fn take(&mut self, term: &Expr) -> bool {
        let Self::Join(joined) = self else { return false };
        let width = joined.sides[0].columns().len();
        let reads = |side| term.contains(&|part| part.as_column().is_some_and(|at| Side::locate(at, width).0 == side));
        match (Side::BOTH.map(reads), joined.kind) {
            ([true, true], JoinKind::Inner) => {
                joined.terms.push(term.clone());
                true
            }
            ([true, false], JoinKind::Inner | JoinKind::Left) => joined.sides[0].take(term),
            ([false, true], JoinKind::Inner | JoinKind::Right) => {
                joined.sides[1].take(&term.clone().renumbered(&|at| at - width))
            }
            _ => false,
        }
    }
}

impl Binder<'_> {
    /// Joins two operands of FROM. A comma has no `operator`.
    pub(super) fn join_tables(
        &mut self,
        sides: [Tables; 2],
        operator: Option<&JoinOperator>,
        span: Span,
    ) -> Result<Tables> {
        self.count_join(span)?;
        let (kind, constraint) = join_kind(operator, span)?;
        let columns = pair_columns(kind, [sides[0].columns(), sides[1].columns()]);
        let shared = match constraint {
            JoinConstraint::Using(names) => names.iter().map(|name| column_name(name, span)).collect::<Result<_>>()?,
            JoinConstraint::Natural => common_names(&sides, span),
            JoinConstraint::On(on) if kind == JoinKind::Inner && !subqueries(on).is_empty() => {
                let pairs = Tables::Join(Box::new(Joined { kind, sides, terms: Vec::new(), columns, span }));
                return self.filter_tables(pairs, on, "ON").map(Tables::Rows);
            }
            _ => {
                let on = if let JoinConstraint::On(on) = constraint { Some(on) } else { None };
                let terms = self.join_terms(on, &columns)?;
                return Ok(Tables::Join(Box::new(Joined { kind, sides, terms, columns, span })));
            }
        };
        self.join_using(kind, sides, &shared, span).map(Tables::Rows)
    }

    pub(super) fn join_terms(&self, on: Option<&ast::Expr>, columns: &[Column]) -> Result<Vec<Expr>> {
        let Some(on) = on else { return Ok(Vec::new()) };
        Ok(self.condition(on, columns, "ON")?.into_terms())
    }

    pub(super) fn count_join(&mut self, span: Span) -> Result<()> {
        self.joins += 1;
        if self.joins <= MAX_JOINS {
            return Ok(());
        }
        let error = Diagnostic::new(format!("a job may have at most {MAX_JOINS} joins and subqueries")).at(span);
        Err(error.help("split it into jobs that meet in a table"))
    }

    /// Adds the nodes of a tree of joins.
    pub(super) fn joined(&mut self, tables: Tables) -> Result<Relation> {
        let Joined { kind, sides: [left, right], terms, span, .. } = match tables {
            Tables::Rows(rows) => return Ok(rows),
            Tables::Join(joined) => *joined,
        };
        let sides = [self.joined(left)?, self.joined(right)?];
        self.join(kind, [&sides[0], &sides[1]], terms, span)
    }

    /// The one place where the joins of FROM, IN and EXISTS become nodes, with all their terms and
    /// with the roles of their inputs' columns. The terms read the left columns and then the right.
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        sides: [&Relation; 2],
        mut terms: Vec<Expr>,
        span: Span,
    ) -> Result<Relation> {
        let time = self.join_time(kind, sides, &mut terms, span)?;
        let mut rows = self.regular_join(kind, sides, terms, span);
        self.limit_join(rows.node, sides);
        time.into_iter().for_each(|time| self.bound_by_time(&mut rows, time, sides));
        Ok(rows)
    }

    /// A join that keeps all rows of both sides.
    pub(super) fn regular_join(
        &mut self,
        kind: JoinKind,
        sides: [&Relation; 2],
        terms: Vec<Expr>,
        span: Span,
    ) -> Relation {
        let widths = sides.map(|side| self.graph.nodes[side.node].columns.len());
        // The node of a query without FROM has a column that its relation hides.
        let (shown, unseen) = (sides[0].columns.len(), widths[0] - sides[0].columns.len());
        let position = |at: usize| if at < shown { at } else { at + unseen };
        let mut join = Join::new(kind, Expr::all_of(terms).map(|all| all.renumbered(&position)), widths);
        let mut columns = pair_columns(kind, sides.map(|side| &side.columns[..]));
        join.emit = (0..columns.len()).map(position).collect();
        if kind == JoinKind::Mark {
            columns.push(Column::plain(Field::new("has a match", fuseline_expr::TypeKind::Boolean.not_null())));
        }
        // A row can be emitted at any time after it came, so its time says nothing about the watermark.
        for column in &mut columns {
            column.role = match column.role.outside_window() {
                Role::EventTime => Role::Plain,
                other => other,
            };
        }
        self.add(Operation::Join(join), sides.map(|side| side.node).into(), columns, span)
    }

    /// The shared columns come first, once. Each side's own can still be named through its table.
    fn join_using(&mut self, kind: JoinKind, sides: [Tables; 2], names: &[Name], span: Span) -> Result<Relation> {
        check_distinct(names, "column")?;
        let [left, right] = sides;
        let sides = [self.joined(left)?, self.joined(right)?];
        let scopes = [Scope::new(&sides[0].columns), Scope::new(&sides[1].columns)];
        let columns = pair_columns(kind, [&sides[0].columns, &sides[1].columns]);
        let (mut terms, mut items, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let at = [scopes[0].find(None, name)?, sides[0].columns.len() + scopes[1].find(None, name)?];
            let [left, right] = at.map(|at| columns[at].item(at, span).expr);
            terms.push(build::compare(CompareOp::Equal, left.clone(), right.clone()).at(name.span)?);
            let expr = match kind {
                JoinKind::Inner | JoinKind::Left if left.ty.kind == right.ty.kind => left,
                _ => build::coalesce(vec![left, right]).at(name.span)?,
            };
            items.push(Item { expr, name: name.text.clone(), span });
            merged.extend(at);
        }
        let pairs = self.join(kind, [&sides[0], &sides[1]], terms, span)?;
        let mut rows = self.calc(&pairs, None, [items, pairs.items(span)].concat(), span);
        for (at, (column, source)) in rows.columns[names.len()..].iter_mut().zip(pairs.columns).enumerate() {
            *column = Column { is_merged: source.is_merged || merged.contains(&at), ..source };
        }
        Ok(rows)
    }
}

/// The columns that a join gives. Those that it can pad are nullable.
pub(super) fn pair_columns(kind: JoinKind, sides: [&[Column]; 2]) -> Vec<Column> {
    let mut columns = Vec::new();
    for side in Side::BOTH.into_iter().filter(|side| *side == Side::Left || kind.gives_pairs()) {
        let first = columns.len();
        columns.extend_from_slice(sides[side as usize]);
        columns[first..].iter_mut().for_each(|column| column.field.ty.nullable |= kind.keeps_unmatched(side.other()));
    }
    columns
}

/// The kind and the condition of a join whose right side is computed from each left row.
pub(super) fn dependent_join<'a>(
    operator: Option<&'a JoinOperator>,
    with: &str,
    span: Span,
) -> Result<(JoinKind, Option<&'a ast::Expr>)> {
    match join_kind(operator, span)? {
        (kind @ (JoinKind::Inner | JoinKind::Left), JoinConstraint::None) => Ok((kind, None)),
        (kind @ (JoinKind::Inner | JoinKind::Left), JoinConstraint::On(on)) => Ok((kind, Some(on))),
        _ => {
            let instead = format!("write CROSS JOIN {with}(...), or LEFT JOIN {with}(...) ON TRUE");
            Err(unsupported(&format!("this kind of join with {with}"), &instead).at(span))
        }
    }
}

fn join_kind(operator: Option<&JoinOperator>, span: Span) -> Result<(JoinKind, &JoinConstraint)> {
    use JoinOperator as Is;
    let (kind, constraint) = match operator {
        None | Some(Is::CrossApply | Is::CrossJoin(JoinConstraint::None)) => {
            return Ok((JoinKind::Inner, &JoinConstraint::None));
        }
        Some(Is::OuterApply) => return Ok((JoinKind::Left, &JoinConstraint::None)),
        Some(Is::Join(on) | Is::Inner(on)) => (JoinKind::Inner, on),
        Some(Is::Left(on) | Is::LeftOuter(on)) => (JoinKind::Left, on),
        Some(Is::Right(on) | Is::RightOuter(on)) => (JoinKind::Right, on),
        Some(Is::FullOuter(on)) => (JoinKind::Full, on),
        Some(Is::Semi(_) | Is::LeftSemi(_) | Is::RightSemi(_) | Is::Anti(_) | Is::LeftAnti(_) | Is::RightAnti(_)) => {
            return Err(
                unsupported("SEMI JOIN or ANTI JOIN", "write WHERE EXISTS (...) or WHERE NOT EXISTS (...)").at(span)
            );
        }
        Some(_) => return Err(Missing::Foreign("this kind of join").at(span).help("write JOIN ... ON")),
    };
    match constraint {
        JoinConstraint::None => {
            Err(Diagnostic::new("this join has no condition").at(span).help("add ON or USING, or write CROSS JOIN"))
        }
        JoinConstraint::UsingAlias(..) => Err(Missing::Foreign("an alias after USING").at(span)),
        _ => Ok((kind, constraint)),
    }
}

fn column_name(name: &ObjectName, span: Span) -> Result<Name> {
    match name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..] {
        [Some(name)] => name_of(name),
        _ => Err(Diagnostic::new("USING takes the bare names of columns").at(span).help("leave out the table")),
    }
}

/// The names that both sides of a NATURAL join have.
fn common_names(sides: &[Tables; 2], span: Span) -> Vec<Name> {
    let names = |side: usize| sides[side].columns().iter().filter(|it| !it.is_merged).map(|it| &it.field.name);
    let right: std::collections::HashSet<_> = names(1).collect();
    names(0).filter(|name| right.contains(name)).map(|name| Name { text: name.clone(), span }).collect()
}
