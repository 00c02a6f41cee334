//! The running results of aggregate calls, for groups that are known by dense ids.
//!
//! Calls whose state has a fixed width share [`Words`], which one compiled loop updates, and those
//! over the same distinct values share a [`Distinct`]. Every other call has an [`Accumulator`] of its
//! own. All state can be exported as columns and absorbed into other groups, and that one mechanism
//! serves partial results, merged windows and restores.

mod arguments;
mod distinct;
mod exact_sum;
mod gathered;
mod layout;
mod moments;
pub mod ordered;
mod pick;
mod saved;
mod sequence;
mod sorted;
mod sums;
mod words;

use arrow::array::ArrayRef;
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Fault, Result, Type, TypeKind};
use fuseline_jit::Options;
use fuseline_plan::{Calc, Compilation, Phase};
use fuseline_state::Extent;

use self::arguments::Arguments;
use self::distinct::Distinct;
use self::exact_sum::ExactSum;
use self::layout::{ROW_COUNT, WordLayout};
use self::moments::Moments;
use self::pick::Pick;
pub use self::saved::{COUNT, ROWS};
use self::sequence::Sequence;
use self::sorted::Sorted;
use self::words::Words;

/// The state of one call that does not fit in words.
trait Accumulator: Send {
    /// Makes room for the groups below `limit`.
    fn grow(&mut self, limit: usize);
    /// Takes in the call's arguments, for the rows that passed its filter.
    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()>;
    fn results(&self, groups: &[u32]) -> Result<ArrayRef>;
    fn export(&self, groups: &[u32]) -> Result<Entries>;
    /// Adds exported entries, keys and then values, each to its group.
    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()>;
    fn reset(&mut self, group: u32);
    fn bytes(&self) -> usize;

    /// For a call with one entry for each group: its values, in a form that `absorb` takes.
    fn save_columns(&self, _groups: &[u32]) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    /// For a call that counts values: hands over its entries or their changes in pieces, and gives
    /// the number alive. Here `owners` are the groups themselves, and tombstones have no values.
    fn save_entries(&mut self, _extent: Extent, _save: &mut dyn FnMut(Entries) -> Result<()>) -> Result<u64> {
        Ok(0)
    }
}

/// Exported state. A group may have any number of entries.
pub struct Entries {
    /// For each entry, its group's position among those that were asked for.
    pub owners: Vec<u32>,
    /// Tell apart the entries of one group.
    pub keys: Vec<ArrayRef>,
    pub values: Vec<ArrayRef>,
}

enum State {
    /// The cells that hold the call's partial result.
    Cells(Vec<usize>),
    Own {
        arguments: Box<Arguments>,
        accumulator: Box<dyn Accumulator>,
    },
    Distinct {
        set: usize,
        lane: usize,
    },
}

pub struct Accumulators {
    words: Words,
    distinct: Vec<Distinct>,
    /// `COUNT(*)`, which every group needs, and then the operator's calls.
    calls: Vec<(AggregateCall, State)>,
    input: Vec<Type>,
    input_updates: bool,
    options: Options,
}

impl Accumulators {
    pub fn new(input: &[Type], calls: &[AggregateCall], input_updates: bool, options: &Options) -> Result<Self> {
        Self::build(input, calls, input_updates, options, true)
    }

    fn build(
        input: &[Type],
        calls: &[AggregateCall],
        input_updates: bool,
        options: &Options,
        share_cells: bool,
    ) -> Result<Self> {
        let mut layout = WordLayout::new();
        let rows = AggregateCall {
            function: AggregateFunction::Count,
            arguments: Vec::new(),
            distinct: false,
            filter: None,
            ty: TypeKind::BigInt.not_null(),
        };
        let mut states = Vec::new();
        let mut sets: Vec<Vec<&AggregateCall>> = Vec::new();
        for call in std::iter::once(&rows).chain(calls) {
            let state = match layout.add(call, input_updates) {
                Some(cells) => State::Cells(cells),
                None if call.distinct && !depends_on_order(call.function) => {
                    let set = sets.iter().position(|set| Distinct::can_share(set[0], call)).unwrap_or(sets.len());
                    sets.resize(sets.len().max(set + 1), Vec::new());
                    sets[set].push(call);
                    State::Distinct { set, lane: sets[set].len() - 1 }
                }
                None => own_state(input, call, input_updates, options)?,
            };
            states.push((call.clone(), state));
            layout.shares = share_cells;
        }
        let words = Words::new(input, layout, options)?;
        let distinct =
            sets.iter().map(|set| Distinct::new(input, set, input_updates, options)).collect::<Result<_>>()?;
        Ok(Self { words, distinct, calls: states, input: input.to_vec(), input_updates, options: options.clone() })
    }

    pub fn describe(
        input: &[Type],
        calls: &[AggregateCall],
        input_updates: bool,
        phase: Phase,
        options: &Options,
        with_ir: bool,
    ) -> Compilation {
        let mut layout = WordLayout::new();
        let apart = calls.iter().filter(|call| layout.add(call, input_updates).is_none()).count();
        let mut compilation = layout.describe((phase != Phase::Final).then_some(input), options, with_ir);
        if compilation.compiled && apart > 0 {
            compilation.note += &format!("; not {apart} of {} calls, whose state has no fixed width", calls.len());
        }
        compilation
    }

    pub fn grow(&mut self, limit: usize) {
        self.words.grow(limit);
        self.distinct.iter_mut().for_each(|set| set.grow(limit));
        self.own().for_each(|accumulator| accumulator.grow(limit));
    }

    /// The net number of rows that a group has taken in.
    pub fn row_count(&self, group: u32) -> i64 {
        self.words.count(ROW_COUNT, group)
    }

    pub fn update(&mut self, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        self.words.update(chunk, groups)?;
        let tagged = std::cell::LazyCell::new(|| Arguments::tag(chunk, groups));
        for (_, state) in &mut self.calls {
            let State::Own { arguments, accumulator } = state else { continue };
            let (passed, groups) = arguments.run(&tagged)?;
            accumulator.update(&passed, &groups)?;
        }
        self.distinct.iter_mut().try_for_each(|set| set.update(&tagged))
    }

    /// A column for each of the operator's calls.
    pub fn results(&self, groups: &[u32]) -> Result<Vec<ArrayRef>> {
        let result = |(call, state): &(AggregateCall, State)| match state {
            State::Cells(cells) => Ok(self.words.result(call, cells, groups)),
            State::Own { accumulator, .. } => accumulator.results(groups),
            State::Distinct { set, lane } => self.distinct[*set].results(*lane, groups),
        };
        self.calls[1..].iter().map(result).collect()
    }

    /// The columns that [`Phase::Partial`] gives after the keys.
    pub fn partials(&self, groups: &[u32]) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for (_, state) in &self.calls {
            match state {
                State::Cells(cells) => columns.extend(self.words.export(cells, groups)),
                State::Own { accumulator, .. } => columns.push(accumulator.results(groups)?),
                State::Distinct { .. } => return Err(no_partial_result()),
            }
        }
        Ok(columns)
    }

    pub fn absorb_partials(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let mut columns = columns.iter().cloned();
        let mut parts = Vec::new();
        for (_, state) in &mut self.calls {
            match state {
                State::Cells(cells) => parts.extend(cells.iter().copied().zip(&mut columns)),
                State::Own { accumulator, .. } => {
                    accumulator.update(&Chunk::new(columns.next().into_iter().collect(), groups.len()), groups)?;
                }
                State::Distinct { .. } => return Err(no_partial_result()),
            }
        }
        self.words.absorb(parts, groups)
    }

    /// Adds the state of each group in `from` to the group at the same position in `to`.
    pub fn merge(&mut self, from: &[u32], to: &[u32]) -> Result<()> {
        self.words.merge(from, to)?;
        self.distinct.iter_mut().try_for_each(|set| set.merge(from, to))?;
        self.own().try_for_each(|accumulator| {
            let Entries { owners, keys, values } = accumulator.export(from)?;
            let groups: Vec<_> = owners.iter().map(|owner| to[*owner as usize]).collect();
            accumulator.absorb(&[keys, values].concat(), &groups)
        })
    }

    pub fn reset(&mut self, groups: &[u32]) {
        groups.iter().for_each(|group| self.words.reset(*group));
        self.distinct.iter_mut().for_each(|set| set.reset(groups));
        self.own().for_each(|accumulator| groups.iter().for_each(|group| accumulator.reset(*group)));
    }

    pub fn bytes(&self) -> usize {
        let bytes = |(_, state): &(_, State)| match state {
            State::Cells(_) | State::Distinct { .. } => 0,
            State::Own { accumulator, .. } => accumulator.bytes(),
        };
        self.words.bytes()
            + self.calls.iter().map(bytes).chain(self.distinct.iter().map(Distinct::bytes)).sum::<usize>()
    }

    fn own(&mut self) -> impl Iterator<Item = &mut Box<dyn Accumulator>> {
        self.calls.iter_mut().filter_map(|(_, state)| match state {
            State::Cells(_) | State::Distinct { .. } => None,
            State::Own { accumulator, .. } => Some(accumulator),
        })
    }
}

fn no_partial_result() -> Fault {
    Fault::internal("a call with DISTINCT was split in two phases")
}

fn depends_on_order(function: AggregateFunction) -> bool {
    use AggregateFunction::*;
    matches!(function, FirstValue | LastValue | SingleValue | ListAgg | ArrayAgg | JsonArrayAgg)
}

fn own_state(input: &[Type], call: &AggregateCall, input_updates: bool, options: &Options) -> Result<State> {
    use AggregateFunction::*;
    let types: Vec<_> = call.arguments.iter().map(|argument| argument.ty.arrow()).collect();
    let accumulator: Box<dyn Accumulator> = match call.function {
        _ if call.sums_floats() => Box::new(ExactSum::new(call)),
        Count | Sum | Sum0 | Avg => return Err(Fault::internal("a sum has no argument")),
        FirstRow | MinBy | MaxBy if input_updates => {
            return Err(Fault::input("an aggregate that depends on the order of rows cannot read rows that change")
                .advise("use MIN or MAX, or aggregate the rows before they are updated"));
        }
        Min | Max | FirstValue | LastValue | FirstRow | MinBy | MaxBy if !input_updates && !call.distinct => {
            Box::new(Pick::new(call)?)
        }
        VarPop | VarSamp | StddevPop | StddevSamp => Box::new(Moments::new(call)),
        Min | Max | Percentile | Collect => Box::new(Sorted::new(call, &types[..1])?),
        JsonObjectAgg => Box::new(Sorted::new(call, &types)?),
        _ => Box::new(Sequence::new(call, input_updates)?),
    };
    let keeps_nulls = matches!(call.function, FirstRow | MinBy | MaxBy | SingleValue | ArrayAgg | JsonObjectAgg);
    let calc = Calc { filter: call.filter.clone(), projection: call.arguments.clone() };
    let arguments = Arguments::new(input, calc, if keeps_nulls { 0 } else { types.len() }, options)?;
    Ok(State::Own { arguments: Box::new(arguments), accumulator })
}

/// How many times each row counts: 1, or -1 if it is a retraction.
fn weights(chunk: &Chunk) -> impl Iterator<Item = i64> {
    (0..chunk.rows).map(|row| if chunk.kind(row).retracts() { -1 } else { 1 })
}
