//! Signs, powers, logarithms, trigonometry and random numbers.

use std::f64::consts;

use arrow::datatypes::{Float64Type, Int32Type};

use super::Kernel;
use super::declare::Parameter::{Integer, Number, Real};
use super::declare::{Function, Site, function};
use super::operand::{map_numbers, with_operands};
use crate::{ArithmeticOp, CompareOp, Expr, Fault, Layout, Result, TypeError, TypeKind, Value, build};

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("ABS(x)", &[Number], "The number without its sign.").example("ABS(-1.5)", "1.5").expands(absolute),
        function("SIGN(x)", &[Number], "-1, 0 or 1, in the type of `x`.").example("SIGN(-7)", "-1").expands(sign),
        function("MOD(x, y)", &[Number], "The remainder, with the sign of `x`. Also written `x % y`.")
            .example("MOD(-7, 3)", "-1")
            .typed(|call| {
                let [x, y] = call.into_arguments()?;
                build::arithmetic(ArithmeticOp::Remainder, x, y)
            }),
        binary("POWER(x, y)", "`x` to the power of `y`.", power).alias(&["POW"]).example("POWER(2, 10)", "1024.0"),
        unary("SQRT(x)", "The square root.", f64::sqrt).example("SQRT(9)", "3.0"),
        unary("EXP(x)", "e to the power of `x`.", f64::exp).example("EXP(0)", "1.0"),
        unary("LN(x)", "The natural logarithm.", f64::ln).example("LN(1)", "0.0"),
        unary("LOG10(x)", "The logarithm to base 10.", f64::log10).example("LOG10(1000)", "3.0"),
        unary("LOG2(x)", "The logarithm to base 2.", |x| x.ln() / consts::LN_2).example("LOG2(8)", "3.0"),
        binary("LOG(base[, x])", "The logarithm to a base; with one argument, `LN`.", |base, x| x.ln() / base.ln())
            .example("LOG(2, 16)", "4.0")
            .typed(|call| match call.arguments.len() {
                1 => super::bind("LN", call.arguments),
                _ => Ok(call.returning(TypeKind::Double)),
            }),
        unary("SIN(x)", "The sine of an angle in radians.", f64::sin).example("SIN(0)", "0.0"),
        unary("COS(x)", "The cosine.", f64::cos).example("COS(0)", "1.0"),
        unary("TAN(x)", "The tangent.", f64::tan).example("TAN(0)", "0.0"),
        unary("COT(x)", "The cotangent.", |x| 1.0 / x.tan()).example("COT(0)", "Infinity"),
        unary("ASIN(x)", "The arc sine.", f64::asin).example("ASIN(2)", "NaN"),
        unary("ACOS(x)", "The arc cosine.", f64::acos).example("ACOS(1)", "0.0"),
        unary("ATAN(x)", "The arc tangent.", f64::atan).example("ATAN(0)", "0.0"),
        binary("ATAN2(y, x)", "The angle of the point (x, y).", f64::atan2).example("ATAN2(0, 1)", "0.0"),
        unary("SINH(x)", "The hyperbolic sine.", f64::sinh).example("SINH(0)", "0.0"),
        unary("COSH(x)", "The hyperbolic cosine.", f64::cosh).example("COSH(0)", "1.0"),
        unary("TANH(x)", "The hyperbolic tangent.", f64::tanh).example("TANH(100)", "1.0"),
        unary("DEGREES(x)", "Radians as degrees.", f64::to_degrees).example("DEGREES(PI())", "180.0"),
        unary("RADIANS(x)", "Degrees as radians.", f64::to_radians).example("RADIANS(180)", "3.141592653589793"),
        constant("PI()", "π.", consts::PI).example("PI()", "3.141592653589793"),
        constant("E()", "The base of natural logarithms.", consts::E).example("E()", "2.718281828459045"),
        function("RAND([seed])", &[Integer], "A random number from 0 to below 1. A seed gives Flink's sequence.")
            .example("RAND(1)", "0.7308781907032909")
            .returns(TypeKind::Double)
            .volatile()
            .prepared(random_fraction),
        function("RAND_INTEGER(seed[, bound])", &[Integer], "A random integer from 0 to below the last argument.")
            .example("RAND_INTEGER(1, 100)", "85")
            .returns(TypeKind::Int)
            .volatile()
            .fallible()
            .prepared(random_integer),
    ]
}

fn constant(usage: &'static str, summary: &'static str, value: f64) -> Function {
    function(usage, &[], summary).typed(move |_| Ok(Expr::literal(Value::Float(value), TypeKind::Double)))
}

fn unary(usage: &'static str, summary: &'static str, compute: fn(f64) -> f64) -> Function {
    function(usage, &[Real], summary).returns(TypeKind::Double).prepared(move |_| {
        with_operands(move |operands, rows| {
            let xs = operands[0].numbers::<Float64Type>();
            map_numbers::<Float64Type>(operands, rows, |row| Ok(Some(compute(xs.at(row)))))
        })
    })
}

fn binary(usage: &'static str, summary: &'static str, compute: fn(f64, f64) -> f64) -> Function {
    function(usage, &[Real], summary).returns(TypeKind::Double).prepared(move |_| {
        with_operands(move |operands, rows| {
            let (xs, ys) = (operands[0].numbers::<Float64Type>(), operands[1].numbers::<Float64Type>());
            map_numbers::<Float64Type>(operands, rows, |row| Ok(Some(compute(xs.at(row), ys.at(row)))))
        })
    })
}

/// Java, unlike C, has no answer for 1 to an infinite or unknown power.
fn power(x: f64, y: f64) -> f64 {
    if x.abs() == 1.0 && !y.is_finite() { f64::NAN } else { x.powf(y) }
}

fn in_type_of(x: &Expr, number: i64) -> Result<Expr, TypeError> {
    build::cast(Expr::literal(Value::Int(number), TypeKind::Int), x.ty.kind.clone())
}

fn absolute(arguments: &[Expr]) -> Result<Expr, TypeError> {
    let x = &arguments[0];
    let negated = match x.ty.layout() {
        // Subtracting takes the sign off both zeros.
        Layout::F32 | Layout::F64 => build::arithmetic(ArithmeticOp::Subtract, in_type_of(x, 0)?, x.clone())?,
        _ => build::negate(x.clone())?,
    };
    let negative = build::compare(CompareOp::LessOrEqual, x.clone(), in_type_of(x, 0)?)?;
    build::case(vec![(negative, negated)], Some(x.clone()))
}

fn sign(arguments: &[Expr]) -> Result<Expr, TypeError> {
    let x = &arguments[0];
    let branch =
        |op, sign| Ok::<_, TypeError>((build::compare(op, x.clone(), in_type_of(x, 0)?)?, in_type_of(x, sign)?));
    build::case(vec![branch(CompareOp::Greater, 1)?, branch(CompareOp::Less, -1)?], Some(x.clone()))
}

/// The 48-bit congruential generator that Java specifies, so that a seed means what it does in Flink.
struct Random(u64);

impl Random {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new(seed: i64) -> Self {
        Self(seed as u64 ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }

    fn fraction(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    fn below(&mut self, bound: u64) -> u64 {
        if bound.is_power_of_two() {
            return (bound * self.bits(31)) >> 31;
        }
        loop {
            let drawn = self.bits(31);
            if drawn - drawn % bound + bound <= 1 << 31 {
                return drawn % bound;
            }
        }
    }
}

/// One sequence for a constant seed or none; a seed that comes with the row starts a new one.
struct Draws {
    random: Random,
    seeded_by_row: bool,
}

impl Draws {
    fn new(seed: Option<&Expr>) -> Self {
        match seed.and_then(Expr::as_literal) {
            Some(Value::Int(seed)) => Self { random: Random::new(*seed), seeded_by_row: false },
            _ => Self { random: Random::new(fastrand::i64(..)), seeded_by_row: seed.is_some() },
        }
    }

    fn for_row(&mut self, operands: &[super::Operand], row: usize) -> &mut Random {
        if self.seeded_by_row {
            self.random = Random::new(operands[0].integers().at(row));
        }
        &mut self.random
    }
}

fn random_fraction(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut draws = Draws::new(site.arguments.first());
    with_operands(move |operands, rows| {
        map_numbers::<Float64Type>(operands, rows, |row| Ok(Some(draws.for_row(operands, row).fraction())))
    })
}

fn random_integer(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut draws = Draws::new(site.arguments.first().filter(|_| site.arguments.len() == 2));
    with_operands(move |operands, rows| {
        let bounds = operands[operands.len() - 1].integers();
        map_numbers::<Int32Type>(operands, rows, |row| match bounds.at(row) {
            bound @ 1..=0x7FFF_FFFF => Ok(Some(draws.for_row(operands, row).below(bound as u64) as i32)),
            bound => Err(Fault::input(format!("the bound of RAND_INTEGER must be a positive INT, but is {bound}"))),
        })
    })
}
