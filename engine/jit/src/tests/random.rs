//! Random programs give the same values and the same faults, compiled or not.

use fuseline_expr::{Chunk, FaultKind, Field, Layout, Result, Type};
use fuseline_plan::Calc;

use super::generate::{Generator, WORDS};
use super::{options, values};
use crate::{Accumulate, Pipeline, Update, UpdateOp};

const CHUNKS: usize = 5;
const GROUPS: u32 = 3;

/// `FUSELINE_TEST_CASES` asks for a longer search.
fn cases() -> u64 {
    std::env::var("FUSELINE_TEST_CASES").map_or(400, |cases| cases.parse().unwrap())
}

/// Makes sure that the search is not vacuous.
#[derive(Debug, Default)]
struct Tally {
    operators: usize,
    wholly_compiled: usize,
    partly_compiled: usize,
    runs: usize,
    faults: usize,
}

impl Tally {
    fn operator(&mut self, note: &str) {
        self.operators += 1;
        self.wholly_compiled += usize::from(note == "compiled");
        self.partly_compiled += usize::from(note.starts_with("compiled; "));
    }

    fn run<T>(&mut self, result: &Result<T>, case: &str) {
        self.runs += 1;
        if let Err(fault) = result {
            assert_eq!(fault.kind, FaultKind::Input, "{fault} in {case}");
            self.faults += 1;
        }
    }

    fn check(&self) {
        assert!(self.wholly_compiled > self.operators / 4 && self.partly_compiled > self.operators / 10, "{self:?}");
        assert!((self.runs / 100..self.runs / 3).contains(&self.faults), "{self:?}");
    }
}

fn fields<'a>(types: impl IntoIterator<Item = &'a Type>) -> Vec<Field> {
    types.into_iter().enumerate().map(|(at, ty)| Field::new(format!("c{at}"), ty.clone())).collect()
}

fn show(seed: u64, input: &[Type], calcs: &[Calc]) -> String {
    let mut columns = fields(input);
    let mut text = format!("case {seed}");
    for calc in calcs {
        text.extend(columns.iter().map(|column| format!("\n  {} {}", column.name, column.ty)));
        text.extend(calc.filter.iter().map(|filter| format!("\nWHERE {}", filter.display(&columns))));
        text.extend(calc.projection.iter().map(|expr| format!("\nSELECT {}", expr.display(&columns))));
        columns = fields(calc.projection.iter().map(|expr| &expr.ty));
    }
    text
}

#[test]
fn compiled_calcs_equal_kernels() {
    let mut tally = Tally::default();
    for seed in 0..cases() {
        let mut generator = Generator::new(seed);
        let input = generator.types();
        let calcs = generator.calcs(&input);
        let (run, case) = (calcs.iter().collect::<Vec<_>>(), show(seed, &input, &calcs));
        Pipeline::describe(&input, &run, &options(true), false).iter().for_each(|calc| tally.operator(&calc.note));
        let [mut compiled, mut kernels] = [true, false].map(|jit| Pipeline::new(&input, &run, &options(jit)).unwrap());
        let output = || calcs[calcs.len() - 1].projection.iter().map(|expr| &expr.ty);
        let contents = |chunk: Chunk| (values(&chunk, output()), chunk.kinds, chunk.watermarks);
        for _ in 0..CHUNKS {
            let chunk = generator.chunk(&input);
            let expected = kernels.run(chunk.clone()).map(contents);
            tally.run(&expected, &case);
            assert_eq!(compiled.run(chunk.clone()).map(contents), expected, "{case}");
            // The pipeline would hide a false alarm, by running the kernels.
            let unaided = compiled.program.as_mut().unwrap().run(&chunk, None).unwrap();
            assert_eq!(unaided.is_some(), expected.is_ok(), "{case}");
        }
    }
    tally.check();
}

/// Makes all NaNs one.
fn canonical(mut words: Vec<u64>, updates: &[Update]) -> Vec<u64> {
    for (accumulator, update) in words.chunks_mut(WORDS).zip(updates.iter().cycle()) {
        let is_float =
            update.argument.as_ref().is_some_and(|expr| matches!(expr.ty.layout(), Layout::F32 | Layout::F64));
        if is_float && update.op != UpdateOp::Count {
            accumulator.iter_mut().filter(|word| f64::from_bits(**word).is_nan()).for_each(|word| *word = u64::MAX);
        }
    }
    words
}

#[test]
fn compiled_updates_equal_kernels() {
    let mut tally = Tally::default();
    for seed in 0..cases() {
        let mut generator = Generator::new(!seed);
        let input = generator.types();
        let updates = generator.updates(&input);
        let (stride, case) = (updates.len() * WORDS, format!("case {seed}: {updates:?}"));
        tally.operator(&Accumulate::describe(&input, &updates, stride, &options(true), false).note);
        let mut both = [true, false].map(|jit| Accumulate::new(&input, &updates, stride, &options(jit)).unwrap());
        let mut words = vec![0; stride * GROUPS as usize];
        for _ in 0..CHUNKS {
            let chunk = generator.chunk(&input);
            let groups: Vec<_> = (0..chunk.rows).map(|_| generator.rng.u32(..GROUPS)).collect();
            let [compiled, expected] = both.each_mut().map(|accumulate| {
                let mut words = words.clone();
                accumulate.run(&chunk, &groups, &mut words).map(|()| canonical(words, &updates))
            });
            tally.run(&expected, &case);
            assert_eq!(compiled, expected, "{case}");
            words = expected.unwrap_or(words);
        }
    }
    tally.check();
}
