//! Follows a pipeline from its source, adding nodes to the graph.

use std::collections::BTreeMap;

use fuseline_plan::{Diagnostic, LogicalGraph, Node, Span};

use super::annotations::refuse_annotations;
use super::stream::Stream;
use super::syntax::{Pipeline, Source, Step};
use super::vocabulary::{self, SOURCES, STAGES, Stage, Word};
use crate::{Result, Session};

/// The most stages in a script, and the deepest that pipelines nest in the arguments of unions.
const MAX_STAGES: usize = 10_000;
const MAX_NESTING: usize = 64;

pub(super) struct Builder<'a> {
    pub session: &'a Session,
    pub graph: &'a mut LogicalGraph,
    pub named: &'a BTreeMap<String, Stream>,
    /// How many the script has had so far.
    pub stages: &'a mut usize,
}

impl Builder<'_> {
    pub fn source(&self, span: Span) -> Source<'_> {
        Source::of(self.session.sources(), span)
    }

    /// A pipeline that must not end in a sink.
    pub fn stream(&mut self, pipeline: &Pipeline, nesting: usize) -> Result<Stream> {
        if nesting > MAX_NESTING {
            let error = Diagnostic::new(format!("pipelines nest more than {MAX_NESTING} deep here"));
            return Err(error.at(pipeline.head.call.name.span).help("name the inner ones with `let`"));
        }
        self.follow(&pipeline.head, &pipeline.stages, nesting)
    }

    /// A pipeline that must end in a sink, which is returned and not left in the graph.
    pub fn sink_of(&mut self, pipeline: &Pipeline) -> Result<Node> {
        if let Some((last, before)) = pipeline.stages.split_last()
            && let Some(word @ Word { meaning: Stage::Sink(kind), .. }) = vocabulary::find(&STAGES, &last.call)?
        {
            let input = self.follow(&pipeline.head, before, 0)?;
            refuse_open_window(&input, word, last)?;
            let first = self.graph.nodes.len();
            let sink = self.sink(*kind, word.name(), last, &input)?;
            self.annotate(first, sink, word.name(), &last.annotations)?;
            return Ok(self.graph.nodes.remove(sink));
        }
        self.follow(&pipeline.head, &pipeline.stages, 0)?;
        Err(Diagnostic::new("this pipeline reaches no sink")
            .at(pipeline.stages.last().unwrap_or(&pipeline.head).call.span)
            .label("its rows would go nowhere")
            .help("end it with `|> print()` or another sink, or name it with `let`"))
    }

    fn follow(&mut self, head: &Step, stages: &[Step], nesting: usize) -> Result<Stream> {
        let mut stream = self.head(head)?;
        for step in stages {
            self.count(step)?;
            let word = stage_word(step)?;
            refuse_open_window(&stream, word, step)?;
            stream = self.stage(word, step, stream, nesting)?;
        }
        Ok(stream)
    }

    fn count(&mut self, step: &Step) -> Result<()> {
        *self.stages += 1;
        if *self.stages <= MAX_STAGES {
            return Ok(());
        }
        let error = Diagnostic::new(format!("this script has more than {MAX_STAGES} stages")).at(step.call.name.span);
        Err(error.help("let one stage do more, or split the script"))
    }

    fn head(&mut self, step: &Step) -> Result<Stream> {
        self.count(step)?;
        let (call, name) = (&step.call, &step.call.name);
        if let (None, Some(stream)) = (&call.arguments, self.named.get(&name.text)) {
            refuse_annotations(&step.annotations, "the name of a stream", "move it into the stream's `let`")?;
            return Ok(stream.clone());
        }
        if call.arguments.is_none() && !vocabulary::has(&SOURCES, call) {
            let error = name.unknown("stream", self.named.keys().map(String::as_str));
            return Err(match error.help {
                _ if self.session.catalog.find(&name.clone().into()).is_ok() => {
                    error.help(format!("read the table with from({})", name.text))
                }
                None => error.help("name it first with `let`, or start from a source"),
                Some(_) => error,
            });
        }
        if vocabulary::has(&STAGES, call) {
            let error = Diagnostic::new(format!("`{}` has no stream to work on", name.text)).at(name.span);
            return Err(error.help("put a source or the name of a stream, and `|>`, before it"));
        }
        self.source_step(vocabulary::require(&SOURCES, "source", call)?, step)
    }
}

fn stage_word(step: &Step) -> Result<&'static Word<Stage>> {
    let (name, keyword) = (&step.call.name, step.call.keyword());
    if vocabulary::has(&SOURCES, &step.call) {
        let error = Diagnostic::new(format!("`{keyword}` is a source, so it cannot follow `|>`")).at(name.span);
        return Err(error.help(format!("start a new pipeline with it, or merge it in with union({keyword}(...))")));
    }
    vocabulary::require(&STAGES, "stage", &step.call)
}

fn refuse_open_window(stream: &Stream, word: &Word<Stage>, step: &Step) -> Result<()> {
    if stream.window.is_none() || matches!(word.meaning, Stage::Aggregate | Stage::Rolling(_)) {
        return Ok(());
    }
    Err(super::windows::needs_aggregate(word.name(), step.call.name.span))
}
