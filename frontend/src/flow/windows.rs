//! Windows, and the stages that aggregate them.

use fuseline_expr::{AggregateCall, AggregateFunction, Expr, ExprKind, Field, TypeKind, Value, build};
use fuseline_plan::{
    Calc, Diagnostic, NodeKind, Operation, Partitioning, Phase, RollingFunction, Span, Window, WindowAggregate,
    WindowShape, WindowTime,
};

use super::builder::Builder;
use super::stream::{Stream, Time};
use super::syntax::{Call, Step};
use super::vocabulary::{self, SHAPES, Shape};
use crate::{Result, hop};

pub(super) fn needs_aggregate(stage: &str, span: Span) -> Diagnostic {
    Diagnostic::new(format!("a window must be aggregated before `{stage}`"))
        .at(span)
        .help("follow the window with aggregate(...), sum, min, max, min_by or max_by")
}

/// What a stage computes for each window.
pub(super) struct Aggregation {
    pub calls: Vec<AggregateCall>,
    /// The stage's columns, computed from the keys, the calls and the [`bounds`].
    pub items: Vec<(Field, Expr)>,
}

/// The columns that a window adds after the keys and the calls.
fn bounds(input: &Stream, time: WindowTime) -> [Field; 3] {
    let wall = || TypeKind::Timestamp(3).not_null();
    let last = if is_instant(input, time) { TypeKind::TimestampLtz(3).not_null() } else { wall() };
    // A count window has no bounds that a script could name.
    let hidden =
        if matches!(input.window, Some((Window { shape: WindowShape::Count { .. }, .. }, _))) { "$" } else { "" };
    [("start", wall()), ("end", wall()), ("time", last)]
        .map(|(bound, ty)| Field::new(format!("{hidden}window_{bound}"), ty))
}

fn is_instant(input: &Stream, time: WindowTime) -> bool {
    let WindowTime::Event(column) = time else { return true };
    matches!(input.columns[column].ty.kind, TypeKind::TimestampLtz(_))
}

impl Builder<'_> {
    pub fn window(&self, call: &Call, input: Stream) -> Result<Stream> {
        let window = self.shape(call.arguments()[0])?;
        let time = match (window.shape, call.arguments().get(1)) {
            (WindowShape::Count { .. }, None) => WindowTime::Processing,
            (WindowShape::Count { .. }, Some(time)) => {
                return Err(Diagnostic::new("a count window takes rows as they arrive, and has no time")
                    .at(*time)
                    .help("remove this argument"));
            }
            _ => self.window_time(call, &input)?,
        };
        Ok(Stream { window: Some((window, time)), ..input })
    }

    fn shape(&self, span: Span) -> Result<Window> {
        let call = self.source(span).whole_call("a window, such as tumble(size)")?;
        let (kind, arguments) = (vocabulary::require(&SHAPES, "window", &call)?.meaning, call.arguments());
        let (shape, offset) = match kind {
            Shape::Tumble => (WindowShape::Tumble { size: self.length(arguments[0])? }, arguments.get(1)),
            Shape::Hop => {
                let (slide, size) = (self.length(arguments[0])?, self.length(arguments[1])?);
                (hop::shape(slide, size, call.span)?, arguments.get(2))
            }
            Shape::Cumulate => {
                let (step, size) = (self.length(arguments[0])?, self.length(arguments[1])?);
                (hop::cumulating(step, size, call.span)?, arguments.get(2))
            }
            Shape::Session => (WindowShape::Session { gap: self.length(arguments[0])? }, None),
            Shape::Count => match self.session.bind_expression(arguments[0], &[])? {
                Expr { kind: ExprKind::Literal(Value::Int(rows @ 1..)), ty } if ty.kind.is_integer() => {
                    (WindowShape::Count { rows }, None)
                }
                _ => {
                    return Err(
                        Diagnostic::new("a count window needs a whole number of rows above zero").at(arguments[0])
                    );
                }
            },
        };
        hop::check_slices(shape, call.span)?;
        Ok(Window { shape, offset: offset.map_or(Ok(0), |offset| self.duration(*offset))? })
    }

    fn length(&self, span: Span) -> Result<i64> {
        match self.duration(span)? {
            ..=0 => Err(Diagnostic::new("a window's size and slide must be longer than zero").at(span)),
            millis => Ok(millis),
        }
    }

    fn window_time(&self, call: &Call, input: &Stream) -> Result<WindowTime> {
        const CHOICES: [&str; 2] = ["event_time", "processing_time"];
        let asked = call.arguments().get(1).map(|span| self.name(*span, "time", "write event_time or processing_time"));
        let by_event = match asked.transpose()? {
            None => input.time != Time::Processing,
            Some(name) if matches!(input.time, Time::Event(at) if input.columns[at].name == name.text) => true,
            Some(name) => match CHOICES.iter().position(|choice| choice.eq_ignore_ascii_case(&name.text)) {
                Some(choice) => choice == 0,
                None => return Err(name.unknown("time", CHOICES)),
            },
        };
        let (problem, remedy) = match input.time {
            _ if !by_event => return Ok(WindowTime::Processing),
            Time::Event(column) => return Ok(WindowTime::Event(column)),
            Time::Processing => {
                ("the stream has no watermark".to_owned(), "add watermark(column, delay) before key_by")
            }
            Time::LostAt(stage) => (
                format!("the stream's event time did not get past `{stage}`"),
                "pass its column on, or add watermark(column, delay) after that stage; for the clock, add processing_time",
            ),
        };
        let error = Diagnostic::new(format!("cannot window on event time: {problem}")).at(call.span);
        Err(error.label("this window would never close").help(remedy))
    }

    pub fn aggregate(&mut self, step: &Step, input: &Stream) -> Result<Stream> {
        let (_, time) = window_of(input, step)?;
        let aggregation = self.aggregation(step.call.arguments(), input, &bounds(input, time))?;
        self.close_window(aggregation, "aggregate", step, input)
    }

    /// `sum` and its kin: the window's last rolling result.
    pub fn reduce_window(
        &mut self,
        function: RollingFunction,
        name: &'static str,
        step: &Step,
        input: &Stream,
    ) -> Result<Stream> {
        let subject = self.aggregated_column(function, &step.call, input)?;
        let mut aggregation = Aggregation { calls: Vec::new(), items: Vec::new() };
        for (at, (field, value)) in input.columns.iter().zip(input.all_columns()).enumerate() {
            let picking = |function, arguments| AggregateCall {
                function,
                arguments,
                distinct: false,
                filter: None,
                ty: field.ty.clone().with_nullable(true),
            };
            if let Some(key) = input.keys.iter().position(|key| *key == value).filter(|_| at != subject) {
                aggregation.items.push((field.clone(), Expr::column(key, field.ty.clone())));
                continue;
            }
            let call = match function {
                RollingFunction::MinBy => picking(AggregateFunction::MinBy, vec![value, input.column(subject)]),
                RollingFunction::MaxBy => picking(AggregateFunction::MaxBy, vec![value, input.column(subject)]),
                _ if at == subject => build::aggregate(name, vec![value], false, None)?,
                _ => picking(AggregateFunction::FirstRow, vec![value]),
            };
            let result = Expr::column(input.keys.len() + aggregation.calls.len(), call.ty.clone());
            aggregation.items.push((Field::new(&field.name, call.ty.clone()), result));
            aggregation.calls.push(call);
        }
        self.close_window(aggregation, name, step, input)
    }

    fn close_window(
        &mut self,
        aggregation: Aggregation,
        name: &'static str,
        step: &Step,
        input: &Stream,
    ) -> Result<Stream> {
        let ((window, time), span) = (window_of(input, step)?, step.call.span);
        let Aggregation { calls, items } = aggregation;
        let mut node = input.node;
        if input.keys.is_empty() {
            node = self.add(NodeKind::Repartition(Partitioning::Global), node, &input.columns, span);
        }
        let first = self.graph.nodes.len();
        let (keys, keyed, projection) = key_columns(input);
        if keyed.len() > input.columns.len() {
            node = self.add(Operation::Calc(Calc { filter: None, projection }), node, &keyed, span);
        }

        let results = calls.iter().map(|call| call.result(&keyed));
        let columns: Vec<_> =
            keys.iter().map(|key| keyed[*key].clone()).chain(results).chain(bounds(input, time)).collect();
        let aggregate =
            WindowAggregate { window, time, instants: is_instant(input, time), keys, calls, phase: Phase::Whole };
        node = self.add(Operation::WindowAggregate(aggregate), node, &columns, span);
        self.annotate(first, node, name, &step.annotations)?;

        let (outputs, projection): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let time = match time {
            WindowTime::Processing => Time::Processing,
            _ => Time::Event(columns.len() - 1).through(&projection, name),
        };
        node = self.add(Operation::Calc(Calc { filter: None, projection }), node, &outputs, span);
        Ok(Stream::new(node, outputs, time))
    }
}

fn window_of(input: &Stream, step: &Step) -> Result<(Window, WindowTime)> {
    input.window.ok_or_else(|| {
        Diagnostic::new("`aggregate` needs a window straight before it")
            .at(step.call.name.span)
            .help("add `|> window(tumble(1 min))`, or use sum, min or max for a result after every row")
    })
}

/// The places of the keys, among the stream's columns and one more for each computed key.
fn key_columns(input: &Stream) -> (Vec<usize>, Vec<Field>, Vec<Expr>) {
    let (mut columns, mut projection) = (input.columns.clone(), input.all_columns());
    let place = |key: &Expr| {
        key.as_column().unwrap_or_else(|| {
            columns.push(Field::new(key.display(&input.columns).to_string(), key.ty.clone()));
            projection.push(key.clone());
            columns.len() - 1
        })
    };
    (input.keys.iter().map(place).collect(), columns, projection)
}
