//! How datagen makes the values of one column, by the options `fields.NAME.*`.

use std::fmt::Write;
use std::ops::RangeInclusive;

use fuseline_expr::calendar::{MILLIS_PER_DAY, Moment};
use fuseline_expr::decimal::{Shape, fits, pow10};
use fuseline_expr::{Layout, Type, TypeKind, UNBOUNDED_LENGTH, text};

use crate::format::MAX_RECORD_BYTES;
use crate::format::column::{Column, integer_range};
use crate::options::{Checked, Options, refuse};

/// What random values are made from.
pub struct Draw<'a> {
    pub random: &'a mut fastrand::Rng,
    /// The present in milliseconds, as an instant and on the wall clock.
    pub now: i64,
    pub wall: i64,
    /// Room for the string that is being made.
    pub text: String,
}

#[derive(Clone)]
pub struct Generator {
    values: Values,
    null_rate: f64,
}

#[derive(Clone)]
enum Values {
    Sequence(RangeInclusive<i64>),
    Integer(RangeInclusive<i64>),
    Real(RangeInclusive<f64>),
    Decimal(RangeInclusive<i128>),
    /// Text or bytes, of a length in this range.
    String(RangeInclusive<u32>),
    /// The present, or up to so many milliseconds before it.
    Clock(i64),
    Array(u32, Box<Generator>),
    /// Up to so many entries, whose keys differ.
    Map(u32, Box<[Generator; 2]>),
    Row(Vec<Generator>),
}

/// The options under one prefix, such as `fields.price`.
struct FieldOptions<'a, 'o> {
    prefix: &'a str,
    options: &'a Options<'o>,
}

impl Generator {
    pub fn configure(prefix: &str, ty: &Type, options: &Options) -> Checked<Self> {
        FieldOptions { prefix, options }.generator(ty)
    }

    /// How many rows there are values for, if not for any number.
    pub fn rows(&self) -> Option<u64> {
        match &self.values {
            Values::Sequence(range) => Some(range.end().abs_diff(*range.start()).saturating_add(1)),
            Values::Array(_, item) => item.rows(),
            Values::Map(_, pair) => pair.iter().filter_map(Self::rows).min(),
            Values::Row(fields) => fields.iter().filter_map(Self::rows).min(),
            _ => None,
        }
    }

    /// About how large a value is.
    pub fn bytes(&self) -> u64 {
        let sum = |parts: &[Self]| parts.iter().map(Self::bytes).sum::<u64>();
        match &self.values {
            Values::String(length) => 16 + u64::from(*length.end()),
            Values::Array(length, item) => 8 + u64::from(*length) * item.bytes(),
            Values::Map(length, pair) => 8 + u64::from(*length) * sum(&pair[..]),
            Values::Row(fields) => sum(fields),
            _ => 8,
        }
    }

    /// Pushes the value of the row with this number.
    #[inline]
    pub fn push(&self, number: u64, draw: &mut Draw, column: &mut Column) {
        match &self.values {
            Values::Sequence(range) if column.integers.is_some() => {
                column.push_word(range.start().wrapping_add_unsigned(number))
            }
            _ if self.null_rate > 0.0 && draw.random.f64() < self.null_rate && column.push_null().is_ok() => {}
            _ => self.push_other(number, draw, column),
        }
    }

    fn push_other(&self, number: u64, draw: &mut Draw, column: &mut Column) {
        match &self.values {
            Values::Integer(range) => column.push_word(draw.random.i64(range.clone())),
            Values::Sequence(range) => push_count(range.start().wrapping_add_unsigned(number), draw, column),
            Values::Real(range) => {
                // Unlike the distance between the ends, this cannot overflow.
                let (share, least, most) = (draw.random.f64(), *range.start(), *range.end());
                column.push_real((least * (1.0 - share) + most * share).clamp(least, most));
            }
            Values::Decimal(range) => column.push_decimal(draw.random.i128(range.clone())),
            Values::String(length) => push_string(draw.random.u32(length.clone()) as usize, draw, column),
            Values::Clock(past) => push_time(draw.random.i64(0..=*past), draw, column),
            Values::Array(length, item) => {
                (0..*length).for_each(|_| item.push(number, draw, &mut column.children[0]));
                column.push_nested();
            }
            Values::Map(length, pair) => {
                push_entries(*length, pair, number, draw, &mut column.children[0]);
                column.push_nested();
            }
            Values::Row(fields) => {
                fields.iter().zip(&mut column.children).for_each(|(field, child)| field.push(number, draw, child));
                column.push_nested();
            }
        }
    }
}

fn push_count(count: i64, draw: &mut Draw, column: &mut Column) {
    match column.ty.kind {
        TypeKind::Decimal { scale, .. } => column.push_decimal(i128::from(count) * pow10(scale)),
        TypeKind::Float | TypeKind::Double => column.push_real(count as f64),
        TypeKind::Binary(_) | TypeKind::Varbinary(_) => column.push_bytes(&count.to_be_bytes()),
        _ => {
            draw.text.clear();
            write!(draw.text, "{count}").ok();
            column.push_text(&draw.text);
        }
    }
}

fn push_string(length: usize, draw: &mut Draw, column: &mut Column) {
    draw.text.clear();
    while draw.text.len() < length {
        let bits = draw.random.u64(..);
        draw.text.extend((0..16).map(|at| char::from(b"0123456789abcdef"[(bits >> (4 * at)) as usize & 15] & 0x7f)));
    }
    match column.ty.layout() {
        Layout::Text => column.push_text(&draw.text[..length]),
        _ => column.push_bytes(&draw.text.as_bytes()[..length]),
    }
}

fn push_time(past: i64, draw: &Draw, column: &mut Column) {
    let ticks = |millis, precision| Moment::from_ticks(millis, 3).to_ticks(precision).unwrap_or(i64::MIN);
    column.push_word(match column.ty.kind {
        TypeKind::Timestamp(precision) => ticks(draw.wall - past, precision),
        TypeKind::TimestampLtz(precision) => ticks(draw.now - past, precision),
        TypeKind::Time(precision) => ticks(draw.wall.rem_euclid(MILLIS_PER_DAY), precision.min(3)),
        _ => draw.wall.div_euclid(MILLIS_PER_DAY),
    });
}

/// Draws `length` entries, and takes back those whose key has come before.
fn push_entries(length: u32, [key, value]: &[Generator; 2], number: u64, draw: &mut Draw, pairs: &mut Column) {
    let mut seen = foldhash::HashSet::default();
    for _ in 0..length {
        key.push(number, draw, &mut pairs.children[0]);
        value.push(number, draw, &mut pairs.children[1]);
        match seen.insert(pairs.children[0].identity(pairs.rows())) {
            true => pairs.push_nested(),
            false => pairs.truncate(pairs.rows()),
        }
    }
}

impl FieldOptions<'_, '_> {
    fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    fn inner(&self, name: &str, ty: &Type) -> Checked<Generator> {
        Generator::configure(&self.key(name), ty, self.options)
    }

    fn generator(&self, ty: &Type) -> Checked<Generator> {
        let kinds = [("random", false), ("sequence", true)];
        if self.options.choice(&self.key("kind"), &kinds)? == Some(true) {
            return Ok(Generator { values: self.sequence(&ty.kind)?, null_rate: 0.0 });
        }
        for name in ["start", "end"].map(|name| self.key(name)) {
            if self.options.text(&name).is_some() {
                let advice = format!("add '{}' = 'sequence'", self.key("kind"));
                return Err(refuse(&name, format!("'{name}' applies only to a sequence"), advice));
            }
        }
        let expected = if ty.nullable { "a number from 0 to 1" } else { "0, as the column is NOT NULL" };
        let rate = |text: &str| text.trim().parse().ok().filter(|rate| (0.0..=f64::from(ty.nullable)).contains(rate));
        let null_rate = self.options.parsed(&self.key("null-rate"), expected, rate)?.unwrap_or(0.0);
        let null_rate = if ty.kind == TypeKind::Null { 1.0 } else { null_rate };
        let generator = Generator { values: self.random(&ty.kind)?, null_rate };
        if generator.bytes() > MAX_RECORD_BYTES as u64 {
            let message = format!("'{}' would be larger than the limit of {} MiB", self.prefix, MAX_RECORD_BYTES >> 20);
            return Err(refuse(&self.key("length"), message, format!("lower '{}'", self.key("length"))));
        }
        Ok(generator)
    }

    fn sequence(&self, kind: &TypeKind) -> Checked<Values> {
        if !(kind.is_numeric() || matches!(kind.layout(), Layout::Text | Layout::Bytes)) {
            let message = format!("a sequence cannot be of type {kind}");
            return Err(refuse(&self.key("kind"), message, "make it a BIGINT, and compute the value from that"));
        }
        self.options.required(&self.key("start"), "1")?;
        self.options.required(&self.key("end"), "100")?;
        let holds = |count: &i64| match *kind {
            TypeKind::Decimal { precision, scale } => fits((*count).into(), precision - scale),
            _ => integer_range(kind).is_none_or(|range| range.contains(count)),
        };
        let count = |text: &str| text.trim().parse().ok().filter(holds);
        self.range(["start", "end"], &format!("a whole number that fits {kind}"), 0..=0, count).map(Values::Sequence)
    }

    fn random(&self, kind: &TypeKind) -> Checked<Values> {
        let (ends, expected) = (["min", "max"], format!("a number that fits {kind}"));
        if let Some(all) = integer_range(kind) {
            let integer = |text: &str| text.trim().parse().ok().filter(|value| all.contains(value));
            let least = if kind.is_integer() { *all.start() } else { 0 };
            return self.range(ends, &expected, least..=*all.end(), integer).map(Values::Integer);
        }
        let entries = || Checked::Ok(self.options.count(&self.key("length"), 0)?.unwrap_or(3));
        Ok(match kind {
            TypeKind::Float | TypeKind::Double => {
                let most = if *kind == TypeKind::Float { f32::MAX.into() } else { f64::MAX };
                let real = |text: &str| text::parse_double(text).filter(|value| value.abs() <= most);
                Values::Real(self.range(ends, &expected, 0.0..=most, real)?)
            }
            &TypeKind::Decimal { precision, scale } => {
                let decimal = |text: &str| text::parse_decimal(text, Shape { precision, scale }).flatten();
                Values::Decimal(self.range(ends, &expected, 0..=pow10(precision) - 1, decimal)?)
            }
            TypeKind::Char(length) | TypeKind::Binary(length) => Values::String(*length..=*length),
            TypeKind::Varchar(most) | TypeKind::Varbinary(most) => Values::String(self.lengths(*most)?),
            TypeKind::Date | TypeKind::Time(_) => Values::Clock(0),
            TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => {
                Values::Clock(self.options.duration(&self.key("max-past"))?.unwrap_or_default().as_millis() as i64)
            }
            TypeKind::Array(item) => Values::Array(entries()?, Box::new(self.inner("element", item)?)),
            TypeKind::Map(key, value) => {
                Values::Map(entries()?, Box::new([self.inner("key", key)?, self.inner("value", value)?]))
            }
            TypeKind::Multiset(element) => {
                let once = Generator { values: Values::Integer(1..=1), null_rate: 0.0 };
                Values::Map(entries()?, Box::new([self.inner("element", element)?, once]))
            }
            TypeKind::Row(fields) => {
                Values::Row(fields.iter().map(|field| self.inner(&field.name, &field.ty)).collect::<Checked<_>>()?)
            }
            // Booleans, and the type of NULL.
            _ => Values::Integer(0..=1),
        })
    }

    fn lengths(&self, most: u32) -> Checked<RangeInclusive<u32>> {
        let fitting = |text: &str| text.trim().parse().ok().filter(|length| *length <= most);
        let length = self.options.parsed(&self.key("length"), &format!("a number from 0 to {most}"), fitting)?;
        let length = length.unwrap_or(if most == UNBOUNDED_LENGTH { 100 } else { most });
        Ok(if self.options.flag(&self.key("var-len"), false)? { length.min(1)..=length } else { length..=length })
    }

    /// The range between two options, which must not be empty.
    fn range<T: PartialOrd + Copy>(
        &self,
        ends: [&str; 2],
        expected: &str,
        default: RangeInclusive<T>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Checked<RangeInclusive<T>> {
        let [low, high] = ends.map(|name| self.key(name));
        let least = self.options.parsed(&low, expected, &parse)?.unwrap_or(*default.start());
        let most = self.options.parsed(&high, expected, &parse)?.unwrap_or(*default.end());
        if least > most {
            return Err(refuse(&high, format!("'{high}' is less than '{low}'"), "set both, the smaller one first"));
        }
        Ok(least..=most)
    }
}
