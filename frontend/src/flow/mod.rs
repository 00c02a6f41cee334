//! The flow language: pipelines of stages, each of which is an operator or describes an edge.
//!
//! Streams live in one graph for the whole session, so that a `let` outlasts its script. A script's
//! job is that graph with the script's own sinks; what reaches none of them is left out later.

mod annotations;
mod arguments;
mod builder;
mod ends;
mod expressions;
mod process;
mod stages;
mod stream;
mod syntax;
#[cfg(test)]
mod tests;
mod vocabulary;
mod windows;

use std::collections::BTreeMap;

use fuseline_plan::{Diagnostic, ExplainDetail, ExplainFormat, LogicalGraph, Node, NodeId, Span};

use self::builder::Builder;
use self::stream::Stream;
use self::syntax::{Source, Statement};
pub(crate) use self::vocabulary::usages;
pub use self::vocabulary::{flow_stages, flow_words};
use crate::catalog::Name;
use crate::{Action, Job, Result, Session};

/// The streams that a session has named.
#[derive(Default)]
pub(crate) struct Streams {
    graph: LogicalGraph,
    named: BTreeMap<String, Stream>,
}

impl Session {
    /// The names that `let` has given.
    pub fn stream_names(&self) -> impl Iterator<Item = &str> {
        self.streams.named.keys().map(String::as_str)
    }
}

/// How far a flow script has been read.
pub(crate) struct FlowScript {
    unread: Span,
    stages: usize,
    sinks: Vec<Node>,
    defined: Vec<(Name, NodeId)>,
}

impl FlowScript {
    pub fn new(text: Span) -> Self {
        Self { unread: text, stages: 0, sinks: Vec::new(), defined: Vec::new() }
    }

    /// Carries out statements up to the next that the caller must act on. The job comes last.
    pub fn next(&mut self, session: &mut Session) -> Result<Option<Action>> {
        let mut streams = std::mem::take(&mut session.streams);
        let action = self.advance(session, &mut streams);
        session.streams = streams;
        if action.is_err() {
            // Half a job must not run.
            *self = Self::new(Span { start: self.unread.end, end: self.unread.end });
        }
        action
    }

    fn advance(&mut self, session: &mut Session, streams: &mut Streams) -> Result<Option<Action>> {
        while let Some((statement, end)) = Source::of(session.sources(), self.unread).first_statement()? {
            self.unread.start = end;
            let Streams { graph, named } = streams;
            let mut builder = Builder { session, graph, named, stages: &mut self.stages };
            match statement {
                Statement::Sql(span) => {
                    if let Some(statement) = session.sql_statements(span).pop_front()
                        && let Some(action) = session.execute(statement)?
                    {
                        return Ok(Some(action));
                    }
                }
                Statement::Let(name, pipeline) => {
                    let stream = builder.stream(&pipeline, 0)?;
                    self.defined.push((name.clone(), stream.node));
                    named.insert(name.text, stream);
                }
                Statement::Pipeline(pipeline) => self.sinks.push(builder.sink_of(&pipeline)?),
                Statement::Explain(details, pipeline) => {
                    let sink = builder.sink_of(&pipeline)?;
                    self.defined.clear();
                    return Ok(Some(Action::Explain(job(session, graph, vec![sink]), explain_detail(&details))));
                }
            }
        }
        self.finish(session, &streams.graph)
    }

    fn finish(&mut self, session: &mut Session, graph: &LogicalGraph) -> Result<Option<Action>> {
        let (sinks, defined) = (std::mem::take(&mut self.sinks), std::mem::take(&mut self.defined));
        if !session.interactive {
            let used = reaching(graph, &sinks);
            let mut unused = defined.iter().filter(|(_, node)| !used[*node]).map(|(name, _)| {
                let error = Diagnostic::new(format!("the stream `{}` reaches no sink", name.text)).at(name.span);
                error.label("so it does not run").help(format!("add `{} |> print();`, or another sink", name.text))
            });
            if sinks.is_empty() {
                return unused.next_back().map_or(Ok(None), Err);
            }
            session.notices.extend(unused);
        }
        Ok((!sinks.is_empty()).then(|| Action::Run(job(session, graph, sinks))))
    }
}

/// For each node, whether its rows reach one of the sinks.
fn reaching(graph: &LogicalGraph, sinks: &[Node]) -> Vec<bool> {
    let mut used = vec![false; graph.nodes.len()];
    let mut pending: Vec<_> = sinks.iter().flat_map(|sink| &sink.inputs).collect();
    while let Some(&node) = pending.pop() {
        if !std::mem::replace(&mut used[node], true) {
            pending.extend(&graph.nodes[node].inputs);
        }
    }
    used
}

fn job(session: &Session, graph: &LogicalGraph, sinks: Vec<Node>) -> Job {
    session.job(LogicalGraph { nodes: graph.nodes.iter().cloned().chain(sinks).collect() })
}

fn explain_detail(words: &[Name]) -> ExplainDetail {
    let has = |word: &str| words.iter().any(|written| written.text.eq_ignore_ascii_case(word));
    let format = match (has("json"), has("dot")) {
        (true, _) => ExplainFormat::Json,
        (_, true) => ExplainFormat::Dot,
        _ => ExplainFormat::Text,
    };
    ExplainDetail {
        format,
        logical: has("logical"),
        execution: has("execution"),
        ir: has("ir"),
        analyze: has("analyze"),
    }
}
