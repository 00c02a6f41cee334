//! The stages between a source and a sink, other than windows.

use fuseline_expr::{ArithmeticOp, Expr, Field, Layout, TypeKind, Value, build};
use fuseline_plan::{
    Calc, Diagnostic, Node, NodeId, NodeKind, Operation, Partitioning, Rolling, RollingFunction, Span, Unnest,
    Watermark,
};

use super::annotations::refuse_annotations;
use super::builder::Builder;
use super::stream::{Stream, Time};
use super::syntax::{Call, Step};
use super::vocabulary::{Partitioner, Stage, Word};
use super::windows::needs_aggregate;
use crate::Result;

/// An operator, with the columns and the time of what it gives.
pub(super) type Made = (Operation, Vec<Field>, Time);

impl Builder<'_> {
    pub fn stage(&mut self, word: &Word<Stage>, step: &Step, input: Stream, nesting: usize) -> Result<Stream> {
        let (call, name) = (&step.call, word.name());
        if matches!(word.meaning, Stage::KeyBy | Stage::Window | Stage::Union | Stage::Partition(_)) {
            refuse_annotations(&step.annotations, &format!("`{name}`"), "move it to the stage after it")?;
        }
        let (operation, columns, time) = match word.meaning {
            Stage::Map => self.map(call, &input)?,
            Stage::Filter => self.filter(call, &input)?,
            Stage::FlatMap => self.flat_map(call, &input)?,
            Stage::Watermark => self.watermark(call, &input)?,
            Stage::Rolling(function) if input.window.is_none() => self.rolling(function, name, call, &input)?,
            Stage::Rolling(function) => return self.reduce_window(function, name, step, &input),
            Stage::Reduce => self.reduce(call, &input)?,
            Stage::Process => self.process(call, &input)?,
            Stage::Aggregate => return self.aggregate(step, &input),
            Stage::Window => return self.window(call, input),
            Stage::KeyBy => return self.key_by(call, input),
            Stage::Union => return self.union(call, input, nesting),
            Stage::Partition(partitioner) => return self.partition(partitioner, call, input),
            Stage::Sink(_) => {
                let error = Diagnostic::new(format!("`{name}` is a sink, so it gives no stream")).at(call.span);
                return Err(
                    error.help("name the stream before it with `let`, and give the sink a statement of its own")
                );
            }
        };
        let node = self.add(operation, input.node, &columns, call.span);
        self.annotate(node, node, name, &step.annotations)?;
        Ok(Stream::new(node, columns, time))
    }

    pub fn add(&mut self, kind: impl Into<NodeKind>, input: NodeId, columns: &[Field], span: Span) -> NodeId {
        self.graph.add(Node::new(kind, vec![input], columns.to_vec(), Some(span)))
    }

    fn map(&self, call: &Call, input: &Stream) -> Result<Made> {
        let (columns, projection): (_, Vec<_>) = self.items(call.arguments(), &input.columns)?.into_iter().unzip();
        let time = input.time.through(&projection, "map");
        Ok((Operation::Calc(Calc { filter: None, projection }), columns, time))
    }

    fn filter(&self, call: &Call, input: &Stream) -> Result<Made> {
        let filter = Some(self.condition(call.arguments()[0], &input.columns, "filter")?);
        Ok((Operation::Calc(Calc { filter, projection: input.all_columns() }), input.columns.clone(), input.time))
    }

    pub fn condition(&self, span: Span, columns: &[Field], of: &str) -> Result<Expr> {
        let condition = self.session.bind_expression(span, columns)?;
        if !matches!(condition.ty.kind, TypeKind::Boolean | TypeKind::Null) {
            let error =
                Diagnostic::new(format!("the condition of `{of}` must be a BOOLEAN, but is {}", condition.ty.kind));
            return Err(error.at(span).help("compare it with something, as in `n > 0`"));
        }
        Ok(build::cast(condition, TypeKind::Boolean)?)
    }

    fn flat_map(&self, call: &Call, input: &Stream) -> Result<Made> {
        let span = call.arguments()[0];
        let wrong =
            |message: String| Diagnostic::new(message).at(span).help("write flat_map(split(line, ' ') as word)");
        let Ok([(Field { name, ty }, collection)]) = <[_; 1]>::try_from(self.items(&[span], &input.columns)?) else {
            return Err(wrong("`flat_map` takes one array".into()));
        };
        let Some(element) = ty.kind.element() else {
            return Err(wrong(format!("`flat_map` needs an array, but this is {}", ty.kind)));
        };
        if input.columns.iter().any(|column| column.name == name) {
            let error = Diagnostic::new(format!("`flat_map` adds a column, and the stream already has `{name}`"));
            return Err(error.at(span).help("give the elements a new name with `as`"));
        }
        let element = if let TypeKind::Multiset(element) = ty.kind { *element } else { element };
        let keep = (0..input.columns.len()).collect();
        let unnest = Unnest { keep, collection, spread: false, ordinality: false, outer: false };
        Ok((Operation::Unnest(unnest), [&input.columns[..], &[Field::new(name, element)]].concat(), input.time))
    }

    fn watermark(&self, call: &Call, input: &Stream) -> Result<Made> {
        let arguments = call.arguments();
        let column = self.column(arguments[0], input)?;
        let Field { name, ty } = &input.columns[column];
        if ty.kind.ticks_per_second() != Some(1_000) {
            let conversion = if ty.kind.is_numeric() {
                format!("to_timestamp_ltz({name}, 3)")
            } else {
                format!("cast({name} as timestamp(3))")
            };
            let message =
                format!("an event time must be a timestamp of precision 3 or less, but `{name}` is {}", ty.kind);
            return Err(Diagnostic::new(message)
                .at(arguments[0])
                .help(format!("convert it in a map, with {conversion}")));
        }
        let delay = self.duration(arguments[1])?;
        if delay < 0 {
            return Err(Diagnostic::new("the delay of a watermark cannot be negative").at(arguments[1]));
        }
        let delay = Expr::literal(Value::Int(delay), TypeKind::IntervalDayTime);
        let expr = build::arithmetic(ArithmeticOp::Subtract, input.column(column), delay)?;
        Ok((Operation::Watermark(Watermark { column, expr }), input.columns.clone(), Time::Event(column)))
    }

    fn rolling(&self, function: RollingFunction, name: &'static str, call: &Call, input: &Stream) -> Result<Made> {
        if input.keys.is_empty() {
            let error =
                Diagnostic::new(format!("`{name}` needs `key_by` or a window straight before it")).at(call.name.span);
            return Err(error.help("add `|> key_by(column)`, or `|> key_by(0)` for one result over all rows"));
        }
        let column = self.aggregated_column(function, call, input)?;
        let mut columns = input.columns.clone();
        // A decimal sum that outgrows its type is NULL.
        columns[column].ty.nullable |= function == RollingFunction::Sum && columns[column].ty.layout() == Layout::I128;
        Ok((
            Operation::Rolling(Rolling { keys: input.keys.clone(), function, column }),
            columns,
            input.time.lost_at(name),
        ))
    }

    /// The column that a stage such as `sum` is about.
    pub fn aggregated_column(&self, function: RollingFunction, call: &Call, input: &Stream) -> Result<usize> {
        let span = call.arguments()[0];
        let column = self.column(span, input)?;
        let Field { name, ty } = &input.columns[column];
        let wanted = match function {
            RollingFunction::Sum if !ty.kind.is_numeric() => "a number",
            _ if matches!(ty.layout(), Layout::List | Layout::Struct) => "a value that has an order",
            _ => return Ok(column),
        };
        Err(Diagnostic::new(format!("`{}` needs {wanted}, but `{name}` is {}", call.keyword(), ty.kind)).at(span))
    }

    fn key_by(&mut self, call: &Call, input: Stream) -> Result<Stream> {
        let mut keys = Vec::new();
        for span in call.arguments() {
            let key = self.session.bind_expression(*span, &input.columns)?;
            if !key.is_deterministic() {
                let error = Diagnostic::new("a key must be the same whenever it is computed").at(*span);
                return Err(error.help("compute it once, with map(*, expr as name), and use that column"));
            }
            keys.push(key);
        }
        let hash = NodeKind::Repartition(Partitioning::Hash(keys.clone()));
        Ok(Stream { node: self.add(hash, input.node, &input.columns, call.span), keys, ..input })
    }

    fn partition(&mut self, partitioner: Partitioner, call: &Call, input: Stream) -> Result<Stream> {
        if !input.keys.is_empty() {
            let error = Diagnostic::new(format!("`{}()` cannot follow `key_by`", call.keyword())).at(call.span);
            return Err(error.label("this would undo the partitioning by key").help("remove one of the two"));
        }
        let partitioning = match partitioner {
            Partitioner::Forward => Partitioning::Forward,
            Partitioner::Rebalance => Partitioning::Rebalance,
            Partitioner::Rescale => Partitioning::Rescale,
            Partitioner::Shuffle => Partitioning::Shuffle,
            Partitioner::Broadcast => Partitioning::Broadcast,
            Partitioner::Global => Partitioning::Global,
        };
        Ok(Stream {
            node: self.add(NodeKind::Repartition(partitioning), input.node, &input.columns, call.span),
            ..input
        })
    }

    fn union(&mut self, call: &Call, mut united: Stream, nesting: usize) -> Result<Stream> {
        let mut inputs = vec![united.node];
        for span in call.arguments() {
            let other = self.stream(&self.source(*span).whole_pipeline()?, nesting + 1)?;
            if other.window.is_some() {
                return Err(needs_aggregate("union", *span));
            }
            united.unite(&other, *span)?;
            inputs.push(other.node);
        }
        let node = self.graph.add(Node::new(NodeKind::Union, inputs, united.columns.clone(), Some(call.span)));
        Ok(Stream::new(node, united.columns, united.time))
    }
}
