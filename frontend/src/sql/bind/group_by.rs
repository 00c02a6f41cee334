//! Binds GROUP BY: its keys, its grouping sets, and the functions that tell the sets apart.
//!
//! With several sets, each row is repeated for each, under the set's number and with NULL for the
//! keys that the set lacks. That number, and the bounds of a group window, are keys too. The select
//! list sees them as columns past the input's last, which no name finds.

use fuseline_expr::{AggregateCall, Expr, Field, TypeKind, Value, build, functions};
use fuseline_plan::{Diagnostic, Operation, Span, Unnest};
use sqlparser::ast;

use super::call::{Call, expressions};
use super::group_window::{self, GroupWindow};
use super::{Binder, Column, Relation, Scalars};
use crate::Result;
use crate::sql::syntax::forms::place;

pub const GROUPING_FUNCTIONS: [&str; 3] = ["GROUPING", "GROUPING_ID", "GROUP_ID"];

/// As many as a CUBE of twelve keys has.
const MAX_SETS: usize = 1 << 12;

/// Each set lists its keys.
type Sets<T> = Vec<Vec<T>>;

#[derive(Clone, Default)]
pub(super) struct GroupBy {
    /// The listed keys, then the set's number if there are several, then the bounds of a window.
    pub keys: Vec<Expr>,
    /// For each set, whether it has each listed key. Empty outside a query's select list and HAVING.
    sets: Sets<bool>,
    /// The keys that are NULL only because some set lacks them, as the input types them.
    widened: Vec<Expr>,
    pub window: Option<GroupWindow>,
}

impl GroupBy {
    /// Makes a key nullable if a set lacks it, before anything is inferred from its type.
    pub fn widen(&self, mut expr: Expr) -> Expr {
        expr.ty.nullable = expr.ty.nullable || self.widened.contains(&expr);
        expr
    }

    fn listed(&self) -> usize {
        self.sets.first().map_or(0, Vec::len)
    }

    fn add_hidden_key(&mut self, columns: &mut Vec<Column>, field: Field) {
        self.keys.push(Expr::column(columns.len(), field.ty.clone()));
        columns.push(Column { is_merged: true, ..Column::plain(field) });
    }
}

fn set_field() -> Field {
    Field::new("$set", TypeKind::Int.not_null())
}

fn int(number: usize) -> Expr {
    Expr::literal(Value::Int(number as i64), TypeKind::Int)
}

impl Binder<'_> {
    /// Gives the columns that the select list sees, and the keys among them.
    pub(super) fn group_by(&self, input: &Relation, clause: &[&ast::Expr]) -> Result<(Vec<Column>, GroupBy)> {
        let (windows, elements): (Vec<&ast::Expr>, Vec<_>) = clause.iter().partition(|it| group_window::is_window(it));
        let mut scalars = self.scalars(input);
        let mut listed: Vec<(&ast::Expr, Expr)> = Vec::new();
        let mut sets = vec![Vec::new()];
        for element in elements {
            let mut position = |key| {
                let bound = scalars.scalar(key, "GROUP BY")?;
                Ok(listed.iter().position(|(_, other)| *other == bound).unwrap_or_else(|| {
                    listed.push((key, bound));
                    listed.len() - 1
                }))
            };
            let choices = sets_of(element)?.into_iter().map(|set| set.into_iter().map(&mut position).collect());
            sets = product(&sets, &choices.collect::<Result<Sets<usize>>>()?, place(element))?;
        }
        let flags = |set: &Vec<usize>| {
            let mut flags = vec![false; listed.len()];
            set.iter().for_each(|key| flags[*key] = true);
            flags
        };
        let (sets, mut keys): (Sets<bool>, Vec<_>) = (sets.iter().map(flags).collect(), Vec::new());
        // A key may be a part of another, so the inner ones are widened first.
        let mut inner_first: Vec<_> = listed.iter().enumerate().collect();
        inner_first.sort_by_cached_key(|(_, (_, bound))| bound.depth());
        for (at, (key, _)) in inner_first {
            let bound = scalars.scalar(key, "GROUP BY")?;
            scalars.group_by.widened.extend(sets.iter().any(|set| !set[at]).then(|| bound.clone()));
            keys.push((at, scalars.group_by.widen(bound)));
        }
        keys.sort_by_key(|(at, _)| *at);

        let keys = keys.into_iter().map(|(_, key)| key).collect();
        let (mut group_by, mut columns) = (GroupBy { keys, sets, ..scalars.group_by }, input.columns.clone());
        if group_by.sets.len() > 1 {
            group_by.add_hidden_key(&mut columns, set_field());
        }
        if let Some(window) = self.group_window(input, &windows)? {
            window.bounds(input).into_iter().for_each(|bound| group_by.add_hidden_key(&mut columns, bound.field));
            group_by.window = Some(window);
        }
        Ok((columns, group_by))
    }

    /// Gives the keys and then the calls.
    pub(super) fn group(
        &mut self,
        input: &Relation,
        group_by: &GroupBy,
        calls: Vec<AggregateCall>,
        span: Span,
    ) -> Result<Relation> {
        let (mut input, mut keys) = (input.clone(), group_by.keys[..group_by.listed()].to_vec());
        if group_by.sets.len() > 1 {
            let set = group_by.keys[keys.len()].clone();
            for (at, key) in keys.iter_mut().enumerate().filter(|(at, _)| group_by.sets.iter().any(|set| !set[*at])) {
                let holders: Vec<_> =
                    (1..).zip(&group_by.sets).filter(|(_, set)| set[at]).map(|(n, _)| int(n)).collect();
                *key = build::case(vec![(build::in_list(set.clone(), holders)?, key.clone())], None)?;
            }
            keys.push(set);
            input = self.repeat_for_sets(&input, group_by.sets.len(), span);
        }
        match &group_by.window {
            Some(window) => self.aggregate_group_window(&input, window, keys, calls),
            None => self.aggregate(&input, keys, calls, span),
        }
    }

    fn repeat_for_sets(&mut self, input: &Relation, sets: usize, span: Span) -> Relation {
        let numbers = Value::List((1..=sets as i64).map(Value::Int).collect());
        let collection = Expr::literal(numbers, TypeKind::Array(Box::new(set_field().ty)));
        let keep = (0..input.columns.len()).collect();
        let unnest = Unnest { keep, collection, spread: false, ordinality: false, outer: false };
        let columns = input.columns.iter().cloned().chain([Column::plain(set_field())]).collect();
        self.add(Operation::Unnest(unnest), vec![input.node], columns, span)
    }
}

impl Scalars<'_> {
    /// One of [`GROUPING_FUNCTIONS`].
    pub(super) fn grouping(&mut self, name: &str, arguments: &[&ast::Expr]) -> Result<Expr> {
        if self.no_aggregates_in.is_some() || self.group_by.keys.is_empty() {
            return Err(Diagnostic::new(format!("{name} is not allowed here"))
                .help("use it in the select list or HAVING of a query with GROUP BY"));
        }
        let (counts, usage) = if name == "GROUP_ID" { (0..=0, "no arguments") } else { (1..=63, "from 1 to 63 keys") };
        if !counts.contains(&arguments.len()) {
            return Err(Diagnostic::new(format!("{name} takes {usage}")));
        }
        let mut keys = Vec::new();
        for argument in arguments {
            let bound = self.scalar(argument, "GROUPING")?;
            let key = self.group_by.keys[..self.group_by.listed()].iter().position(|key| *key == bound);
            keys.push(
                key.ok_or_else(|| Diagnostic::new(format!("{name} needs a key of GROUP BY")).at(place(argument)))?,
            );
        }
        let sets = &self.group_by.sets;
        let result = |(at, set): (usize, &Vec<bool>)| match name {
            "GROUP_ID" => Value::Int(sets[..at].iter().filter(|earlier| *earlier == set).count() as i64),
            _ => Value::Int(keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set[*key]))),
        };
        let (mut results, ty): (Vec<_>, _) =
            (sets.iter().enumerate().map(result).collect(), TypeKind::BigInt.not_null());
        if sets.len() == 1 {
            return Ok(Expr::literal(results.remove(0), ty.kind));
        }
        let results = Expr::literal(Value::List(results), TypeKind::Array(Box::new(ty.clone())));
        Ok(Expr { ty, ..functions::bind("ITEM", vec![results, self.group_by.keys[self.group_by.listed()].clone()])? })
    }
}

/// The sets that one element of GROUP BY stands for.
fn sets_of(element: &ast::Expr) -> Result<Sets<&ast::Expr>> {
    let span = place(element);
    let (name, parts): (String, Sets<&ast::Expr>) = match element {
        ast::Expr::GroupingSets(sets) => {
            let mut all = Vec::new();
            for set in sets {
                all.extend(set.iter().try_fold(vec![Vec::new()], |sets, part| product(&sets, &sets_of(part)?, span))?);
                check_count(all.len(), span)?;
            }
            return Ok(all);
        }
        ast::Expr::Rollup(parts) => ("ROLLUP".into(), parts.iter().map(|part| part.iter().collect()).collect()),
        ast::Expr::Cube(parts) => ("CUBE".into(), parts.iter().map(|part| part.iter().collect()).collect()),
        _ => match named_call(element) {
            Some((name, parts)) if name == "ROLLUP" || name == "CUBE" => {
                (name, parts.into_iter().map(listed_keys).collect())
            }
            _ => return Ok(vec![listed_keys(element)]),
        },
    };
    if name == "CUBE" {
        return parts.into_iter().try_fold(vec![Vec::new()], |sets, part| product(&sets, &[part, Vec::new()], span));
    }
    check_count(parts.len() + 1, span)?;
    Ok((0..=parts.len()).rev().map(|kept| parts[..kept].concat()).collect())
}

/// In GROUP BY, `(a, b)` is two keys and `()` is none.
fn listed_keys(key: &ast::Expr) -> Vec<&ast::Expr> {
    match (key, named_call(key)) {
        (ast::Expr::Tuple(keys), _) => keys.iter().collect(),
        (_, Some((name, keys))) if name == "ROW" => keys,
        _ => vec![key],
    }
}

/// A plain call's name in upper case, and its arguments.
pub(super) fn named_call(expr: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ast::Expr::Function(function) = expr else { return None };
    let call = Call::plain(function, place(expr)).ok()?;
    Some((call.name.to_ascii_uppercase(), expressions(call.name, call.arguments, place(expr)).ok()?))
}

/// Each set with each choice added to it.
fn product<T: Clone>(sets: &[Vec<T>], choices: &[Vec<T>], span: Span) -> Result<Sets<T>> {
    check_count(sets.len() * choices.len(), span)?;
    Ok(sets.iter().flat_map(|set| choices.iter().map(move |choice| [&set[..], choice].concat())).collect())
}

fn check_count(sets: usize, span: Span) -> Result<()> {
    if sets <= MAX_SETS {
        return Ok(());
    }
    let error = Diagnostic::new(format!("this GROUP BY has more than {MAX_SETS} grouping sets")).at(span);
    Err(error.help("each key of a CUBE doubles them: list the ones that you need with GROUPING SETS"))
}
