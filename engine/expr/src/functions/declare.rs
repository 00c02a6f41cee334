//! How a function is declared, and how a call is checked against the declaration.

use std::ops::RangeInclusive;

use arrow::array::ArrayRef;

use super::operand::evaluating;
use super::{Kernel, Operand};
use crate::{Context, Expr, ExprKind, Fault, Layout, Result, Type, TypeError, TypeKind, Value, build};

type Typing = dyn Fn(Call) -> Result<Expr, TypeError> + Send + Sync;
type Prepare = dyn Fn(&Site) -> Result<Box<dyn Kernel>> + Send + Sync;

pub(super) struct Function {
    /// As the manual shows it. Parameters from `[` on are optional, and `...` repeats the last.
    pub usage: &'static str,
    pub aliases: &'static [&'static str],
    pub summary: &'static str,
    /// A call in SQL and its result; empty if the function needs a table.
    pub example: (&'static str, &'static str),
    parameters: &'static [Parameter],
    typing: Box<Typing>,
    /// Absent if every call is lowered to other expressions.
    pub kernel: Option<Box<Prepare>>,
    pub deterministic: bool,
    pub can_fail: bool,
}

/// What an argument must be, and so the array in which it reaches the kernel.
#[derive(Clone, Copy)]
pub(super) enum Parameter {
    Any,
    Boolean,
    Text,
    /// Bytes, or a string as its UTF-8.
    Bytes,
    /// Any integer, as a BIGINT.
    Integer,
    /// Any number, as a DOUBLE.
    Real,
    /// Any number, in its own type.
    Number,
}

/// A call whose arguments fit the parameters.
pub(super) struct Call {
    pub name: &'static str,
    pub arguments: Vec<Expr>,
}

/// What is known of a call when its kernel is prepared.
pub(super) struct Site<'a> {
    pub arguments: &'a [Expr],
    pub ty: &'a Type,
    pub context: &'a Context,
}

/// How many arguments a list of parameters such as `(text, from[, length])` or `(value[, ...])` takes.
pub fn arity(list: &str) -> RangeInclusive<usize> {
    let count = |list: &str| list.split(',').filter(|name| name.contains(char::is_alphabetic)).count();
    let least = count(list.split_once('[').map_or(list, |(required, _)| required));
    least..=if list.contains("...") { usize::MAX } else { count(list) }
}

/// Starts a declaration. The last of the `parameters` stands for all further ones.
pub(super) fn function(usage: &'static str, parameters: &'static [Parameter], summary: &'static str) -> Function {
    Function {
        usage,
        aliases: &[],
        summary,
        example: ("", ""),
        parameters,
        typing: Box::new(|call| Ok(call.returning(TypeKind::STRING))),
        kernel: None,
        deterministic: true,
        can_fail: false,
    }
}

impl Function {
    pub fn alias(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn example(self, call: &'static str, result: &'static str) -> Self {
        Self { example: (call, result), ..self }
    }

    /// The result is NULL only where an argument is. It is a STRING unless declared otherwise.
    pub fn returns(self, kind: TypeKind) -> Self {
        self.typed(move |call| Ok(call.returning(kind.clone())))
    }

    /// The result may be NULL whatever the arguments are.
    pub fn returns_nullable(self, kind: TypeKind) -> Self {
        self.typed(move |call| Ok(call.with_type(kind.clone().nullable())))
    }

    /// Builds the expression by a rule of the function's own.
    pub fn typed(self, typing: impl Fn(Call) -> Result<Expr, TypeError> + Send + Sync + 'static) -> Self {
        Self { typing: Box::new(typing), ..self }
    }

    /// A kernel that needs nothing but its operands.
    pub fn kernel(self, kernel: fn(&[Operand], usize) -> Result<ArrayRef>) -> Self {
        self.prepared(move |_| Ok(Box::new(kernel)))
    }

    /// A kernel that is made for each call.
    pub fn prepared(self, prepare: impl Fn(&Site) -> Result<Box<dyn Kernel>> + Send + Sync + 'static) -> Self {
        Self { kernel: Some(Box::new(prepare)), ..self }
    }

    /// A function that is an expression in which its arguments occur several times. Over columns and
    /// constants a call becomes that expression, and can be compiled. Other arguments must be evaluated
    /// only once, so they stay those of a call, whose kernel evaluates the expression.
    pub fn expands(self, expand: impl Fn(&[Expr]) -> Result<Expr, TypeError> + Copy + Send + Sync + 'static) -> Self {
        let over_operands = move |arguments: &[Expr]| {
            let column = |(at, argument): (usize, &Expr)| Expr::column(at, argument.ty.clone());
            expand(&arguments.iter().enumerate().map(column).collect::<Vec<_>>())
        };
        self.typed(move |call| {
            if call.arguments.iter().all(|argument| matches!(argument.kind, ExprKind::Column(_) | ExprKind::Literal(_)))
            {
                return expand(&call.arguments);
            }
            let ty = over_operands(&call.arguments)?.ty;
            Ok(call.with_type(ty))
        })
        .prepared(move |site| {
            let expansion = over_operands(site.arguments).map_err(|error| Fault::internal(error.message))?;
            evaluating(&expansion, site.context)
        })
    }

    /// Lets an associative function of two arguments take any number, as a balanced tree of calls.
    pub fn in_pairs(self) -> Self {
        let of_pair = self.typing;
        let typing = move |Call { name, mut arguments }| {
            while arguments.len() > 1 {
                let mut level = std::mem::take(&mut arguments).into_iter();
                while let Some(first) = level.next() {
                    arguments.push(match level.next() {
                        Some(second) => of_pair(Call { name, arguments: vec![first, second] })?,
                        None => first,
                    });
                }
            }
            Call { name, arguments }.into_arguments().map(|[only]| only)
        };
        Self { typing: Box::new(typing), ..self }
    }

    pub fn volatile(self) -> Self {
        Self { deterministic: false, ..self }
    }

    pub fn fallible(self) -> Self {
        Self { can_fail: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.usage.split_once('(').map_or(self.usage, |(name, _)| name)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(self.aliases.iter().copied())
    }

    pub fn bind(&self, arguments: Vec<Expr>) -> Result<Expr, TypeError> {
        self.check_count(arguments.len())?;
        (self.typing)(Call { name: self.name(), arguments }.fitted(self.parameters)?)
    }

    fn check_count(&self, given: usize) -> Result<(), TypeError> {
        let (least, most) = arity(&self.usage[self.name().len()..]).into_inner();
        if (least..=most).contains(&given) {
            return Ok(());
        }
        let plural = |count: usize| if count == 1 { "1 argument".to_owned() } else { format!("{count} arguments") };
        let wanted = match most {
            usize::MAX => format!("at least {}", plural(least)),
            _ if least == most => plural(most),
            _ => format!("{least} to {}", plural(most)),
        };
        let message = format!("{} takes {wanted}, but was given {given}", self.name());
        Err(TypeError::new(message).advise(format!("write {}", self.usage)))
    }
}

impl Parameter {
    /// The type that an argument is converted to, or what it should have been.
    fn target(self, given: &TypeKind) -> Result<TypeKind, &'static str> {
        let null = *given == TypeKind::Null;
        match self {
            Self::Any => Ok(given.clone()),
            Self::Boolean if null || *given == TypeKind::Boolean => Ok(TypeKind::Boolean),
            Self::Boolean => Err("a BOOLEAN"),
            Self::Text if null => Ok(TypeKind::STRING),
            Self::Text if given.is_text() => Ok(given.clone()),
            Self::Text => Err("a string"),
            Self::Bytes if null || matches!(given.layout(), Layout::Text | Layout::Bytes) => Ok(TypeKind::BYTES),
            Self::Bytes => Err("a string or bytes"),
            Self::Integer if null || given.is_integer() => Ok(TypeKind::BigInt),
            Self::Integer => Err("an integer"),
            Self::Real if null || given.is_numeric() => Ok(TypeKind::Double),
            Self::Number if null => Ok(TypeKind::Int),
            Self::Number if given.is_numeric() => Ok(given.clone()),
            Self::Real | Self::Number => Err("a number"),
        }
    }
}

impl Call {
    /// Converts the arguments to what the parameters ask for.
    pub fn fitted(self, parameters: &[Parameter]) -> Result<Self, TypeError> {
        let fit = |(at, argument): (usize, Expr)| {
            let parameter = parameters.get(at).or(parameters.last()).unwrap_or(&Parameter::Any);
            match parameter.target(&argument.ty.kind) {
                Ok(kind) => build::cast(argument, kind),
                Err(wanted) => Err(wrong_argument(self.name, at, wanted, &argument)),
            }
        };
        Ok(Self {
            name: self.name,
            arguments: self.arguments.into_iter().enumerate().map(fit).collect::<Result<_, _>>()?,
        })
    }

    /// Supplies the optional argument `at`, if the call ends just before it.
    pub fn or_text(mut self, at: usize, text: &str) -> Self {
        if self.arguments.len() == at {
            self.arguments.push(Expr::literal(Value::Text(text.to_owned()), TypeKind::STRING));
        }
        self
    }

    pub fn into_arguments<const N: usize>(self) -> Result<[Expr; N], TypeError> {
        self.arguments.try_into().map_err(|_| TypeError::new(format!("{} takes {N} arguments", self.name)))
    }

    /// The call, NULL only where an argument is.
    pub fn returning(self, kind: TypeKind) -> Expr {
        let nullable = self.arguments.iter().any(|argument| argument.ty.nullable);
        self.with_type(Type { kind, nullable })
    }

    pub fn with_type(self, ty: Type) -> Expr {
        Expr { kind: ExprKind::Call { function: self.name.to_owned(), arguments: self.arguments }, ty }
    }

    /// The error for an argument that is not what was `wanted`.
    pub fn wrong(&self, at: usize, wanted: &str) -> TypeError {
        wrong_argument(self.name, at, wanted, &self.arguments[at])
    }
}

fn wrong_argument(name: &str, at: usize, wanted: &str, given: &Expr) -> TypeError {
    TypeError::new(format!("argument {} of {name} must be {wanted}, but is {}", at + 1, given.ty.kind))
        .advise("convert it with CAST(value AS type)")
}
