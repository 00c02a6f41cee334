//! Turns a chain of the job graph into operators, and says how they would be compiled.

use fuseline_expr::{Chunk, Context, Expr, Fault, Field, Result};
use fuseline_jit::{Options, Pipeline};
use fuseline_plan::{Calc, Compilation, JobGraph, Operation, Phase, VertexId};

use crate::accumulators::Accumulators;
use crate::aggregate::Aggregate;
use crate::groups::{Grouping, types_of};
use crate::join::{Join, LookupJoin, TimedJoin};
use crate::pattern::Pattern;
use crate::process::Process;
use crate::rolling::Rolling;
use crate::specs::takes_updates;
use crate::totals::Totals;
use crate::unnest::Unnest;
use crate::upsert::Upsert;
use crate::watermark::AssignWatermarks;
use crate::window::{self, WindowAssign};
use crate::{Environment, Operator, Output};

/// One or more operators of a chain that run as one.
pub struct Stage {
    /// Their positions in the chain, each feeding the next. Only the last has other readers.
    pub operators: Vec<usize>,
    /// The stage that feeds this one; `None` for the head.
    pub parent: Option<usize>,
    /// `None` where the task does all the work: in Values, a sink, and a source without a filter.
    pub operator: Option<Box<dyn Operator>>,
}

/// A chain as a tree of stages, parents first.
pub fn stages(job: &JobGraph, vertex: VertexId, environment: &Environment) -> Result<Vec<Stage>> {
    let chain = Chain { job, vertex };
    let mut stages: Vec<Stage> = Vec::new();
    for operators in chain.runs() {
        let head = &job.vertices[vertex].operators[operators[0]];
        let parent = head.parent.and_then(|parent| stages.iter().position(|stage| stage.operators.contains(&parent)));
        let operator = chain.build(&operators, environment).map_err(|fault| fault.at(&head.name))?;
        stages.push(Stage { operators, parent, operator });
    }
    Ok(stages)
}

/// How each operator would run, by vertex and operator.
pub fn describe(job: &JobGraph, with_ir: bool) -> Vec<Vec<Compilation>> {
    let zone = fuseline_expr::Zone::parse(&job.settings.time_zone).unwrap_or_default();
    let options = Options { jit: job.settings.jit, context: Context { zone } };
    let describe_chain = |vertex: VertexId| {
        let chain = Chain { job, vertex };
        let mut compilations = vec![Compilation::default(); job.vertices[vertex].operators.len()];
        for run in chain.runs() {
            for (operator, compilation) in run.iter().zip(chain.describe(&run, &options, with_ir)) {
                compilations[*operator] = compilation;
            }
        }
        compilations
    };
    (0..job.vertices.len()).map(describe_chain).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Chain<'a> {
    pub job: &'a JobGraph,
    pub vertex: VertexId,
}

impl<'a> Chain<'a> {
    fn operation(self, operator: usize) -> &'a Operation {
        &self.job.vertices[self.vertex].operators[operator].operation
    }

    fn state_ids(self, operator: usize) -> Vec<String> {
        self.job.vertices[self.vertex].operators[operator].state_ids()
    }

    /// The columns that an operator's expressions read. A source's filter reads what it emits.
    pub fn input(self, operator: usize) -> &'a [Field] {
        match self.operation(operator) {
            Operation::Source(_) => &self.job.vertices[self.vertex].operators[operator].columns,
            _ => self.job.input_columns(self.vertex, operator),
        }
    }

    /// The filter and projection that an operator comes down to, if it does.
    fn calc(self, operator: usize) -> Option<Calc> {
        match self.operation(operator) {
            Operation::Calc(calc) => Some(calc.clone()),
            Operation::Source(source) if source.filter.is_some() => {
                let columns = self.input(operator).iter().enumerate();
                let projection = columns.map(|(at, column)| Expr::column(at, column.ty.clone())).collect();
                Some(Calc { filter: source.filter.clone(), projection })
            }
            _ => None,
        }
    }

    /// The operators of each stage. A Calc joins the one before it if it is that one's only reader.
    fn runs(self) -> Vec<Vec<usize>> {
        let operators = &self.job.vertices[self.vertex].operators;
        let edges = self.job.vertices.iter().flat_map(|vertex| &vertex.inputs);
        let sent = edges.filter(|edge| edge.from == self.vertex).map(|edge| edge.from_operator);
        let mut readers = vec![0; operators.len()];
        sent.chain(operators.iter().filter_map(|operator| operator.parent)).for_each(|read| readers[read] += 1);

        let mut runs: Vec<Vec<usize>> = Vec::new();
        for (at, operator) in operators.iter().enumerate() {
            let fuses = |parent: &usize| readers[*parent] == 1 && self.calc(*parent).and(self.calc(at)).is_some();
            let parent = operator.parent.filter(fuses);
            match runs.iter_mut().rfind(|run| run.last() == parent.as_ref()) {
                Some(run) => run.push(at),
                None => runs.push(vec![at]),
            }
        }
        runs
    }

    /// What an aggregate computes. A final phase has the calls of the partial one that feeds it.
    pub fn grouping(self, operator: usize) -> Option<Grouping<'a>> {
        let (keys, calls, phase, input_updates) = match self.operation(operator) {
            Operation::Aggregate(plan) => (&plan.keys, &plan.calls[..], plan.phase, plan.input_updates),
            Operation::Fold(keys) => (keys, &[][..], Phase::Whole, true),
            Operation::WindowAggregate(plan) => {
                (&plan.keys, &plan.calls[..], plan.phase, takes_updates(self.job, (self.vertex, operator)))
            }
            _ => return None,
        };
        let call_ids = self.state_ids(operator).into_iter().skip(keys.len()).take(calls.len()).collect();
        if phase != Phase::Final {
            return Some(Grouping { input: self.input(operator), keys, calls, call_ids, phase, input_updates });
        }
        let vertex = &self.job.vertices[self.vertex];
        let partial = match vertex.operators[operator].parent {
            Some(parent) => self.grouping(parent),
            None => {
                vertex.inputs.first().and_then(|edge| Self { vertex: edge.from, ..self }.grouping(edge.from_operator))
            }
        };
        Some(Grouping { phase, call_ids, ..partial? })
    }

    fn build(self, run: &[usize], environment: &Environment) -> Result<Option<Box<dyn Operator>>> {
        let input = self.input(run[0]);
        let grouping = || self.grouping(run[0]).ok_or_else(|| Fault::internal("a final phase has no partial one"));
        Ok(Some(match self.operation(run[0]) {
            Operation::Source(source) if source.filter.is_none() => return Ok(None),
            Operation::Values(_) | Operation::Sink(_) => return Ok(None),
            Operation::Source(_) | Operation::Calc(_) => {
                let calcs: Vec<_> = run.iter().filter_map(|operator| self.calc(*operator)).collect();
                let pipeline =
                    Pipeline::new(&types_of(input), &calcs.iter().collect::<Vec<_>>(), &environment.options())?;
                Box::new(pipeline.quoting(calcs.iter().zip(run.iter().map(|operator| self.input(*operator)))))
            }
            Operation::Unnest(plan) => Box::new(Unnest::new(plan, environment)?),
            Operation::Upsert(plan) => Box::new(Upsert::new(plan, input, environment)),
            Operation::Watermark(plan) => Box::new(AssignWatermarks::new(plan, &environment.context)?),
            Operation::WindowAssign(plan) => Box::new(WindowAssign::new(plan, input, environment)?),
            Operation::Aggregate(plan) if environment.settings.batch && plan.phase != Phase::Partial => {
                Box::new(Totals::new(&grouping()?, false, environment)?)
            }
            Operation::Fold(_) => Box::new(Totals::new(&grouping()?, true, environment)?),
            Operation::Aggregate(plan) => {
                let mut own = environment.clone();
                own.settings.state_ttl_ms = environment.settings.ttl_ms(plan.ttl_ms);
                Box::new(Aggregate::new(&grouping()?, &own)?)
            }
            Operation::WindowAggregate(plan) => window::aggregator(plan, &grouping()?, environment)?,
            Operation::Join(plan) if plan.lookup_table().is_some() => {
                Box::new(LookupJoin::new(plan, input, environment)?)
            }
            Operation::Join(plan) if plan.time.is_some() => {
                Box::new(TimedJoin::new(plan, self.job.side_columns(self.vertex, run[0]), environment)?)
            }
            Operation::Join(plan) => {
                Box::new(Join::new(plan, self.job.side_columns(self.vertex, run[0]), environment)?)
            }
            Operation::Ordered(plan) => crate::ordered::build(plan, input, self.state_ids(run[0]), environment)?,
            Operation::Pattern(plan) => Box::new(Pattern::new(plan, input, environment)?),
            Operation::Process(plan) => Box::new(Process::new(plan, input, environment)?),
            Operation::Rolling(plan) => Box::new(Rolling::new(plan, input, self.state_ids(run[0]), environment)?),
        }))
    }

    fn describe(self, run: &[usize], options: &Options, with_ir: bool) -> Vec<Compilation> {
        let calcs: Vec<_> = run.iter().filter_map(|operator| self.calc(*operator)).collect();
        if !calcs.is_empty() {
            let input = types_of(self.input(run[0]));
            return Pipeline::describe(&input, &calcs.iter().collect::<Vec<_>>(), options, with_ir);
        }
        if let Some(Grouping { input, calls, phase, input_updates, .. }) = self.grouping(run[0]) {
            return vec![Accumulators::describe(&types_of(input), calls, input_updates, phase, options, with_ir)];
        }
        let note = match self.operation(run[0]) {
            Operation::Source(_) | Operation::Sink(_) => "its connector does the work",
            Operation::Pattern(plan) => return vec![Pattern::describe(plan, self.input(run[0]), options, with_ir)],
            Operation::Process(_) => "its actions run on vector kernels, for many keys at once",
            Operation::Ordered(_) => "it keeps whole rows in order",
            Operation::Values(_) => "its rows are constants",
            Operation::Unnest(_) | Operation::WindowAssign(_) => "it repeats rows, which vector kernels do",
            Operation::Join(_) => "it pairs whole rows, which vector kernels do",
            Operation::Watermark(_) => "it is one scan of the event times",
            _ => "it keeps a whole row for each key",
        };
        vec![Compilation { compiled: false, note: note.into(), ir: None }]
    }
}

impl Operator for Pipeline {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let chunk = self.run(chunk)?;
        if chunk.rows == 0 { Ok(()) } else { output.chunk(chunk) }
    }
}
