//! The stages that run the user's own logic for each key: `process`, and `reduce` as one of its kind.

use fuseline_expr::{Context, Expr, Field, TypeKind, Value, build, fold, functions};
use fuseline_plan::{Action, Diagnostic, Operation, Process, Span};

use super::builder::Builder;
use super::stages::Made;
use super::stream::{Stream, Time};
use super::syntax::Call;
use super::vocabulary::{self, ACTIONS, ActionKind};
use crate::Result;

/// How deep `when` may nest.
const MAX_NESTING: usize = 32;
const EARLIER: &str = "acc";

/// What the actions of one `process` share.
#[derive(Default)]
struct Program {
    state: Vec<(Field, Value)>,
    /// The columns of its `emit`s, once there has been one.
    output: Option<Vec<Field>>,
    /// The first call of `timer`.
    timer: Option<Span>,
}

impl Builder<'_> {
    pub fn process(&self, call: &Call, input: &Stream) -> Result<Made> {
        require_keys(call, input)?;
        let (mut program, mut on_row, mut on_timer) = (Program::default(), Vec::new(), Vec::new());
        let timer_columns = timer_columns(input);
        let mut actions = Vec::new();
        for span in call.arguments() {
            match self.action_call(*span)? {
                (ActionKind::State, call) => {
                    call.arguments().iter().try_for_each(|span| self.declare(*span, input, &mut program))?
                }
                other => actions.push(other),
            }
        }
        for (kind, call) in actions {
            match kind {
                ActionKind::OnTimer => {
                    on_timer.extend(self.actions(call.arguments(), &timer_columns, &mut program, 1)?)
                }
                _ => on_row.extend(self.action(kind, &call, &input.columns, &mut program, 0)?),
            }
        }
        let time = self.process_time(call, input, &program, !on_timer.is_empty())?;
        let silent = || {
            Diagnostic::new("this `process` never emits a row").at(call.name.span).help("add emit(expr as name, ...)")
        };
        let output = program.output.ok_or_else(silent)?;
        let columns = (0..input.columns.len()).collect();
        let process = Process { keys: input.keys.clone(), columns, time, state: program.state, on_row, on_timer };
        Ok((Operation::Process(process), output, input.time.lost_at("process")))
    }

    /// The first row of a key passes as it is. For each later one, `acc` is the result before it.
    pub fn reduce(&self, call: &Call, input: &Stream) -> Result<Made> {
        require_keys(call, input)?;
        let output: Vec<Field> = input
            .columns
            .iter()
            .map(|column| Field::new(&column.name, column.ty.clone().with_nullable(true)))
            .collect();
        let earlier = Field::new(EARLIER, TypeKind::Row(output.clone()).nullable());
        let (result, visible) =
            (Expr::column(0, earlier.ty.clone()), [std::slice::from_ref(&earlier), &input.columns].concat());
        let fields: Vec<Expr> =
            output.iter().map(|column| build::field(result.clone(), &column.name)).collect::<Result<_, _>>()?;
        let mut next = fields.clone();
        for span in call.arguments() {
            for (Field { name, .. }, value) in self.items(&[*span], &visible)? {
                let unknown =
                    || Diagnostic::new(format!("`reduce` keeps its columns, and `{name}` is none of them")).at(*span);
                let at = output
                    .iter()
                    .position(|column| column.name == name)
                    .ok_or_else(|| unknown().help("write reduce(acc.n + n as n)"))?;
                next[at] = stored(value, &output[at], *span)?;
            }
        }
        let row = |values| build::cast(functions::bind("ROW", values)?, earlier.ty.kind.clone());
        let first = (1..visible.len()).map(|at| Expr::column(at, visible[at].ty.clone())).collect();
        let value = build::case(vec![(build::is_null(result)?, row(first)?)], Some(row(next)?))?;
        let process = Process {
            keys: input.keys.clone(),
            columns: (0..input.columns.len()).collect(),
            time: None,
            state: vec![(earlier, Value::Null)],
            on_row: vec![Action::Set(0, value), Action::Emit(fields)],
            on_timer: Vec::new(),
        };
        Ok((Operation::Process(process), output, input.time.lost_at("reduce")))
    }

    fn process_time(
        &self,
        call: &Call,
        input: &Stream,
        program: &Program,
        awaits_timer: bool,
    ) -> Result<Option<usize>> {
        let (problem, remedy) = match (program.timer, awaits_timer, input.time) {
            (Some(_), false, _) => ("nothing happens when this timer fires".into(), "add on_timer(emit(...))"),
            (None, true, _) => ("`on_timer` never runs, as no timer is set".into(), "add timer(1 min)"),
            (Some(_), _, Time::LostAt(stage)) => (
                format!("a timer needs the event time, which did not get past `{stage}`"),
                "keep its column, or add watermark(column, delay) again",
            ),
            (_, _, Time::Event(column)) => return Ok(Some(column)),
            _ => return Ok(None),
        };
        Err(Diagnostic::new(problem).at(program.timer.unwrap_or(call.name.span)).help(remedy))
    }

    fn declare(&self, span: Span, input: &Stream, program: &mut Program) -> Result<()> {
        let (name, ty, initial) = self.source(span).declaration()?;
        if program.state.iter().map(|(field, _)| field).chain(&input.columns).any(|known| known.name == name.text) {
            return Err(Diagnostic::new(format!("the name `{}` is taken", name.text))
                .at(name.span)
                .help("give the state another"));
        }
        let ty =
            ty.ok_or_else(|| Diagnostic::new("this state has no type").at(span).help("write state(total BIGINT = 0)"))?;
        let field = Field::new(name.text, self.session.bind_type(ty)?.with_nullable(true));
        let constant = |span| {
            let value = fold(stored(self.session.bind_expression(span, &[])?, &field, span)?, &Context::default());
            value.as_literal().cloned().ok_or_else(|| Diagnostic::new("state must start from a constant").at(span))
        };
        let initial = initial.map_or(Ok(Value::Null), constant)?;
        program.state.push((field, initial));
        Ok(())
    }

    fn action_call(&self, span: Span) -> Result<(ActionKind, Call)> {
        let call = self.source(span).whole_call("an action, such as emit(...)")?;
        Ok((vocabulary::require(&ACTIONS, "action", &call)?.meaning, call))
    }

    fn actions(&self, list: &[Span], columns: &[Field], program: &mut Program, nesting: usize) -> Result<Vec<Action>> {
        let mut actions = Vec::new();
        for span in list {
            let (kind, call) = self.action_call(*span)?;
            actions.extend(self.action(kind, &call, columns, program, nesting)?);
        }
        Ok(actions)
    }

    fn action(
        &self,
        kind: ActionKind,
        call: &Call,
        columns: &[Field],
        program: &mut Program,
        nesting: usize,
    ) -> Result<Vec<Action>> {
        let visible: Vec<Field> = program.state.iter().map(|(field, _)| field).chain(columns).cloned().collect();
        let arguments = call.arguments();
        Ok(match kind {
            ActionKind::Set => {
                arguments.iter().map(|span| self.assignment(*span, &visible, program)).collect::<Result<_>>()?
            }
            ActionKind::Emit => vec![self.emit(call, &visible, program)?],
            ActionKind::When if nesting < MAX_NESTING => {
                let condition = self.condition(arguments[0], &visible, "when")?;
                vec![Action::When(condition, self.actions(&arguments[1..], columns, program, nesting + 1)?)]
            }
            ActionKind::When => {
                return Err(
                    Diagnostic::new(format!("`when` is nested more than {MAX_NESTING} deep")).at(call.name.span)
                );
            }
            ActionKind::Timer => {
                program.timer.get_or_insert(call.span);
                let delay = Some(self.duration(arguments[0])?).filter(|delay| *delay > 0);
                vec![Action::Timer(Some(
                    delay.ok_or_else(|| Diagnostic::new("a timer's delay must be above zero").at(arguments[0]))?,
                ))]
            }
            ActionKind::CancelTimer => vec![Action::Timer(None)],
            ActionKind::Clear => {
                let reset = |(at, (field, initial)): (usize, &(Field, Value))| {
                    Action::Set(at, Expr::literal(initial.clone(), field.ty.kind.clone()))
                };
                program.state.iter().enumerate().map(reset).chain([Action::Timer(None)]).collect()
            }
            ActionKind::State | ActionKind::OnTimer => {
                let error = Diagnostic::new(format!("`{}` cannot stand inside another action", call.keyword()))
                    .at(call.name.span);
                return Err(error.help("make it an argument of `process` itself"));
            }
        })
    }

    fn assignment(&self, span: Span, visible: &[Field], program: &Program) -> Result<Action> {
        let (name, None, Some(value)) = self.source(span).declaration()? else {
            return Err(Diagnostic::new("expected a name, `=` and a value")
                .at(span)
                .help("write set(total = total + n)"));
        };
        let names = || program.state.iter().map(|(field, _)| field.name.as_str());
        let at = names().position(|known| known == name.text).ok_or_else(|| name.unknown("state", names()))?;
        Ok(Action::Set(at, stored(self.session.bind_expression(value, visible)?, &visible[at], value)?))
    }

    /// The first `emit` decides the columns, and the others must fit them.
    fn emit(&self, call: &Call, visible: &[Field], program: &mut Program) -> Result<Action> {
        let (fields, values): (Vec<Field>, Vec<Expr>) = self.items(call.arguments(), visible)?.into_iter().unzip();
        let roomy = |Field { name, ty }: Field| {
            Field::new(name, if ty.kind.is_text() { TypeKind::STRING } else { ty.kind }.nullable())
        };
        let output = program.output.get_or_insert_with(|| fields.into_iter().map(roomy).collect());
        if output.len() != values.len() {
            let names: Vec<&str> = output.iter().map(|column| column.name.as_str()).collect();
            let error = Diagnostic::new("every `emit` of a `process` must give the same columns").at(call.span);
            return Err(error.help(format!("the first gives {}", names.join(", "))));
        }
        Ok(Action::Emit(
            values
                .into_iter()
                .zip(&*output)
                .map(|(value, column)| stored(value, column, call.span))
                .collect::<Result<_>>()?,
        ))
    }
}

fn require_keys(call: &Call, input: &Stream) -> Result<()> {
    let error = Diagnostic::new(format!("`{}` needs `key_by` straight before it", call.keyword())).at(call.name.span);
    if input.keys.is_empty() {
        Err(error.help("add `|> key_by(column)`, or `|> key_by(0)` for one key"))
    } else {
        Ok(())
    }
}

/// What `on_timer` sees beside the state. A key that is no plain column has no name.
fn timer_columns(input: &Stream) -> Vec<Field> {
    let name = |at: usize, key: &Expr| {
        key.as_column().map_or_else(|| format!("$key{at}"), |column| input.columns[column].name.clone())
    };
    let time = match input.time {
        Time::Event(column) if matches!(input.columns[column].ty.kind, TypeKind::Timestamp(_)) => {
            TypeKind::Timestamp(3)
        }
        _ => TypeKind::TimestampLtz(3),
    };
    let keys = input.keys.iter().enumerate().map(|(at, key)| Field::new(name(at, key), key.ty.clone()));
    keys.chain([Field::new("timer_time", time.not_null())]).collect()
}

/// A value as a variable or a column holds it.
fn stored(value: Expr, target: &Field, span: Span) -> Result<Expr> {
    let unfit = Diagnostic::new(format!("`{}` is {}, and cannot take {}", target.name, target.ty.kind, value.ty.kind));
    build::assign(value, &target.ty).map_err(|_| unfit.at(span).help(format!("write cast(... as {})", target.ty.kind)))
}
