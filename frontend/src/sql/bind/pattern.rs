//! Binds MATCH_RECOGNIZE.

use fuseline_expr::{Expr, TypeKind, Value};
use fuseline_plan::{Appetite, Diagnostic, Operation, Pattern, PatternVariable, Skip, Span, Tie};
use sqlparser::ast;

use super::navigation::{Navigation, Register};
use super::scalar::condition;
use super::scope::Scope;
use super::{Binder, Column, Item, Placed, Relation, Role, Scalars};
use crate::Result;
use crate::catalog::{Name, check_distinct};
use crate::sql::syntax::forms::place;
use crate::sql::syntax::{self, MatchRecognize, SkipClause};

const MAX_VARIABLES: usize = 100;

impl Binder<'_> {
    pub(super) fn match_recognize(&mut self, input: &Relation, clause: Span) -> Result<Relation> {
        let parsed = syntax::match_recognize(&self.session.sources, clause)?;
        let span = Span { end: clause.start + "MATCH_RECOGNIZE".len(), ..clause };
        check_variables(&parsed)?;
        let scope = Scope::new(&input.columns);
        let keys: Vec<usize> = parsed.partition.iter().map(|key| scope.find(None, key)).collect::<Result<_>>()?;
        let (time, ties) = order(&parsed, input, &scope)?;

        let mut scalars = self.scalars(input);
        let variables = parsed.pattern.iter().map(|(name, _)| name.text.clone()).collect();
        let event_time = time.map(|at| input.columns[at].item(at, span).expr);
        let width = input.columns.len();
        scalars.navigation =
            Some(Navigation { variables, registers: Vec::new(), width, time: event_time.clone(), named: None });
        let conditions = conditions(&parsed, &mut scalars)?;
        let measure = |(value, name): &(ast::Expr, Name)| {
            Ok(Item { expr: scalars.whole(value)?, name: name.text.clone(), span: name.span })
        };
        let measures: Vec<Item> = parsed.measures.iter().map(measure).collect::<Result<_>>()?;
        let registers = scalars.navigation.take().map_or(Vec::new(), |navigation| navigation.registers);

        let variables = parsed.pattern.iter().zip(conditions).enumerate();
        let pattern = Pattern {
            columns: keys.clone(),
            keys: keys.len(),
            time,
            ties,
            registers: registers.iter().map(|register| (register.field.clone(), register.initial.clone())).collect(),
            variables: variables
                .map(|(at, ((name, repeat), condition))| variable(at, name, *repeat, condition, &registers, width))
                .collect(),
            skip: skip(&parsed)?,
            within: parsed.within.as_ref().map(|within| self.within(within)).transpose()?,
        };
        let is_last_time =
            |register: &Register| event_time.is_some() && register.updates.iter().all(|update| *update == event_time);
        let register_column = |register: &Register| Column {
            role: if is_last_time(register) { Role::EventTime } else { Role::Plain },
            ..Column::plain(register.field.clone())
        };
        let key_columns = keys.iter().map(|key| Column::plain(input.columns[*key].field.clone()));
        let columns = key_columns.chain(registers.iter().map(register_column)).collect();
        let matches = self.add(Operation::Pattern(narrowed(pattern, width)), vec![input.node], columns, span);

        let mut items = matches.items(span);
        items.splice(keys.len().., measures);
        for measure in &mut items[keys.len()..] {
            measure.expr.replace_columns(&mut |at, ty| Expr::column(at - width + keys.len(), ty.clone()));
        }
        Ok(self.calc(&matches, None, items, span))
    }

    fn within(&self, limit: &ast::Expr) -> Result<i64> {
        let bound = Scalars::new(&self.session.sources, &[]).scalar(limit, "WITHIN")?;
        match (&bound.ty.kind, self.constant(&bound)) {
            (TypeKind::IntervalDayTime, Some(Value::Int(length @ 1..))) => Ok(length),
            _ => {
                Err(Diagnostic::new("WITHIN needs a constant interval of days, hours, minutes or seconds, above zero")
                    .at(place(limit))
                    .help("write WITHIN INTERVAL '10' MINUTE"))
            }
        }
    }
}

fn check_variables(MatchRecognize { pattern, definitions, partition, measures, .. }: &MatchRecognize) -> Result<()> {
    let names = |names: &mut dyn Iterator<Item = &Name>| names.cloned().collect::<Vec<_>>();
    if let Some((name, _)) = pattern.get(MAX_VARIABLES) {
        return Err(Diagnostic::new(format!("a pattern may have at most {MAX_VARIABLES} variables")).at(name.span));
    }
    check_distinct(&names(&mut pattern.iter().map(|(name, _)| name)), "pattern variable")?;
    check_distinct(&names(&mut definitions.iter().map(|(name, _)| name)), "definition of")?;
    check_distinct(&names(&mut partition.iter().chain(measures.iter().map(|(_, name)| name))), "column")?;
    let Some((last, repeat)) = pattern.last() else { return Ok(()) };
    let (problem, remedy) = if partition.is_empty() && measures.is_empty() {
        ("a match of this pattern would have no columns", "add MEASURES or PARTITION BY")
    } else if repeat.appetite == Appetite::Greedy && repeat.most != Some(repeat.least) {
        (
            "a pattern cannot end in a greedy quantifier: no row would show that it is over",
            "add a variable for the row that ends it, or make the quantifier reluctant with `?`",
        )
    } else if pattern.iter().all(|(_, repeat)| repeat.least == 0) {
        ("this pattern would match no rows at all", "let one variable need at least one row")
    } else {
        return Ok(());
    };
    Err(Diagnostic::new(problem).at(last.span).help(remedy))
}

/// The event time, unless the order is that of arrival, and what orders the rows of one time.
fn order(parsed: &MatchRecognize, input: &Relation, scope: &Scope) -> Result<(Option<usize>, Vec<Tie>)> {
    let tie = |by: &syntax::Ordering| {
        Ok(Tie { column: scope.find(None, &by.column)?, descending: by.descending, nulls_first: by.nulls_first })
    };
    let mut ties: Vec<Tie> = parsed.order.iter().map(tie).collect::<Result<_>>()?;
    let (first, name) = (ties.remove(0), &parsed.order[0].column);
    match input.columns[first.column].role.outside_window() {
        Role::EventTime if !first.descending => Ok((Some(first.column), ties)),
        Role::ProcessingTime if !first.descending => Ok((None, Vec::new())),
        _ => Err(Diagnostic::new("a pattern must be ordered by a time attribute first, and ascending").at(name.span).help(format!(
            "declare `WATERMARK FOR {0} AS {0} - INTERVAL '5' SECOND` in its table, or order by a column `AS PROCTIME()`",
            name.text
        ))),
    }
}

fn position(parsed: &MatchRecognize, variable: &Name) -> Result<usize> {
    let names = || parsed.pattern.iter().map(|(name, _)| name.text.as_str());
    names().position(|name| name == variable.text).ok_or_else(|| variable.unknown("pattern variable", names()))
}

/// For each variable; one without a definition takes any row.
fn conditions(parsed: &MatchRecognize, scalars: &mut Scalars) -> Result<Vec<Option<Expr>>> {
    let mut conditions = vec![None; parsed.pattern.len()];
    for (name, definition) in &parsed.definitions {
        conditions[position(parsed, name)?] =
            Some(condition(scalars.whole(definition)?, "DEFINE").at(place(definition))?);
    }
    Ok(conditions)
}

fn skip(parsed: &MatchRecognize) -> Result<Skip> {
    Ok(match &parsed.skip {
        SkipClause::ToNextRow => Skip::ToNextRow,
        SkipClause::PastLastRow => Skip::PastLastRow,
        SkipClause::ToFirst(variable) => Skip::ToFirst(position(parsed, variable)?),
        SkipClause::ToLast(variable) => Skip::ToLast(position(parsed, variable)?),
    })
}

fn variable(
    at: usize,
    name: &Name,
    repeat: fuseline_plan::Repeat,
    mut condition: Option<Expr>,
    registers: &[Register],
    width: usize,
) -> PatternVariable {
    let update = |(number, register): (usize, &Register)| {
        register.updates[at].clone().unwrap_or_else(|| Expr::column(width + number, register.field.ty.clone()))
    };
    let updates: Vec<Expr> = registers.iter().enumerate().map(update).collect();
    // A condition sees the match as it would be with the row that it tests.
    condition
        .iter_mut()
        .for_each(|condition| condition.replace_columns(&mut |column, _| updates[column - width].clone()));
    PatternVariable { name: name.text.clone(), repeat, condition, updates }
}

/// Lists the input columns that the pattern reads, and makes its positions refer to that list.
fn narrowed(mut pattern: Pattern, width: usize) -> Pattern {
    let Pattern { columns, time, ties, variables, .. } = &mut pattern;
    let mut listed = |column: usize| {
        columns.iter().position(|known| *known == column).unwrap_or_else(|| {
            columns.push(column);
            columns.len() - 1
        })
    };
    time.iter_mut().chain(ties.iter_mut().map(|tie| &mut tie.column)).for_each(|column| *column = listed(*column));
    let mut exprs: Vec<&mut Expr> =
        variables.iter_mut().flat_map(|each| each.condition.iter_mut().chain(&mut each.updates)).collect();
    let mut places = vec![0; width];
    for expr in &exprs {
        expr.walk(&mut |part| {
            part.as_column().into_iter().filter(|at| *at < width).for_each(|at| places[at] = listed(at))
        });
    }
    let place = |at: usize| places.get(at).copied().unwrap_or_else(|| columns.len() + at - width);
    exprs.iter_mut().for_each(|expr| expr.replace_columns(&mut |at, ty| Expr::column(place(at), ty.clone())));
    pattern
}
