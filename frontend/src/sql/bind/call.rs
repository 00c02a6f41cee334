//! Binds calls of scalar and aggregate functions.

use std::sync::LazyLock;

use fuseline_expr::spelling::nearest;
use fuseline_expr::{Expr, build, functions};
use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    JsonNullClause, NullTreatment,
};

use super::group_by::GROUPING_FUNCTIONS;
use super::group_window;
use super::scalar::condition;
use super::{Placed, Scalars};
use crate::Result;
use crate::sql::UserFunctions;
use crate::sql::refusal::{Missing, refuse_foreign, unsupported};
use crate::sql::syntax::forms::{callee, place, positional};

/// The functions that read a group of rows.
pub fn group_functions() -> impl Iterator<Item = &'static str> {
    static OF_WINDOWS: LazyLock<Vec<String>> = LazyLock::new(|| group_window::group_window_functions().collect());
    build::aggregate_names().chain(GROUPING_FUNCTIONS).chain(OF_WINDOWS.iter().map(String::as_str))
}

/// A call without the clauses that no function takes.
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub arguments: &'a [FunctionArg],
    pub distinct: bool,
    pub filter: Option<&'a ast::Expr>,
    /// What `RESPECT NULLS`, `ABSENT ON NULL` and their opposites say.
    pub keeps_nulls: Option<bool>,
}

impl<'a> Call<'a> {
    pub fn of(function: &'a Function, span: Span) -> Result<Self> {
        let Function {
            name: _,
            uses_odbc_syntax: _,
            parameters: _,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        let (Some(name), FunctionArguments::List(list)) = (callee(function), args) else {
            return Err(Missing::Foreign("this kind of call").at(span));
        };
        let keeps_nulls = match (&list.clauses[..], null_treatment) {
            ([], None) => None,
            ([], Some(said)) | ([FunctionArgumentClause::IgnoreOrRespectNulls(said)], None) => {
                Some(*said == NullTreatment::RespectNulls)
            }
            ([FunctionArgumentClause::JsonNullClause(said)], None) => Some(*said == JsonNullClause::NullOnNull),
            _ => return Err(unsupported("a clause among the arguments of a call", "list only the values").at(span)),
        };
        refuse_foreign(&[(!within_group.is_empty(), "WITHIN GROUP")], span)?;
        let distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        Ok(Self { name: &name.value, arguments: &list.args, distinct, filter: filter.as_deref(), keeps_nulls })
    }

    /// A call of something that is not an aggregate.
    pub fn plain(function: &'a Function, span: Span) -> Result<Self> {
        let call = Self::of(function, span)?;
        refuse_foreign(&[(function.over.is_some(), "OVER here")], span)?;
        if call.distinct || call.filter.is_some() {
            let error = Diagnostic::new(format!("{} takes neither DISTINCT nor FILTER", call.name)).at(span);
            return Err(error.help("they are for aggregate functions"));
        }
        refuse_foreign(&[(call.keeps_nulls.is_some(), "this clause about NULLs")], span)?;
        Ok(call)
    }
}

/// Arguments that must be plain expressions.
pub(super) fn expressions<'a>(name: &str, arguments: &'a [FunctionArg], span: Span) -> Result<Vec<&'a ast::Expr>> {
    arguments.iter().map(positional).collect::<Option<_>>().ok_or_else(|| {
        Diagnostic::new(format!("{name} takes neither `*` nor named arguments"))
            .at(span)
            .help("list the values in order")
    })
}

impl Scalars<'_> {
    pub(super) fn call(&mut self, function: &Function, span: Span) -> Result<Expr> {
        let name = callee(function).map_or("", |name| &name.value);
        if let Some(window) = &function.over {
            return self.over_call(function, window, span);
        }
        if build::is_aggregate(name) {
            return self.aggregate_call(&Call::of(function, span)?, span);
        }
        let upper = name.to_ascii_uppercase();
        let arguments = || expressions(name, Call::plain(function, span)?.arguments, span);
        if GROUPING_FUNCTIONS.contains(&upper.as_str()) {
            return self.grouping(&upper, &arguments()?);
        }
        if let Some(parts) = group_window::split_name(&upper) {
            return self.window_bound(parts, &arguments()?);
        }
        let own = self.session.map(|session| &session.functions);
        let declared = own.and_then(|functions| functions.get(name));
        if declared.is_none() && !functions::exists(name) {
            return Err(unknown_function(name, own).at(Span { end: span.start + name.len(), ..span }));
        }
        let mut arguments = self.bind_all(arguments()?)?;
        if let Some(session) =
            self.session.filter(|_| name.eq_ignore_ascii_case("CURRENT_DATABASE") && arguments.is_empty())
        {
            return Ok(build::string(&session.catalog.current_database().name)?);
        }
        self.prepare_arguments(name, &mut arguments)?;
        let bound = match declared {
            Some(function) => function.call(arguments)?,
            None => functions::bind(name, arguments)?,
        };
        build::check_size(&bound, 1)?;
        Ok(bound)
    }

    fn aggregate_call(&mut self, call: &Call, span: Span) -> Result<Expr> {
        let name = call.name.to_ascii_uppercase();
        if let Some(clause) = self.no_aggregates_in {
            let help = match clause {
                "WHERE" => "filter the groups with HAVING",
                _ => "aggregate in a step of its own, and use its column here",
            };
            return Err(Diagnostic::new(format!("the aggregate {name} is not allowed in {clause}")).help(help));
        }
        let arguments = match call.arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "COUNT" && !call.distinct => Vec::new(),
            [] => return Err(Diagnostic::new(format!("{name} needs an argument")).help("COUNT(*) counts rows")),
            arguments => expressions(&name, arguments, span)?,
        };
        let arguments =
            arguments.iter().map(|argument| self.scalar(argument, "another aggregate")).collect::<Result<_>>()?;
        let filter = call.filter.map(|filter| condition(self.scalar(filter, "FILTER")?, "FILTER").at(place(filter)));
        let bound =
            build::aggregate_with_nulls(&name, arguments, call.distinct, filter.transpose()?, call.keeps_nulls)?;
        let ty = bound.ty.clone();
        let position = self.calls.iter().position(|other| *other == bound).unwrap_or_else(|| {
            self.calls.push(bound);
            self.calls.len() - 1
        });
        Ok(Expr::column(self.scope.columns.len() + position, ty))
    }
}

fn unknown_function(name: &str, declared: Option<&UserFunctions>) -> Diagnostic {
    let upper = name.to_ascii_uppercase();
    if super::OVER_FUNCTIONS.contains(&upper.as_str()) {
        let error = Diagnostic::new(format!("{upper} needs OVER"));
        return error.help("follow the call with OVER (PARTITION BY ... ORDER BY ...)");
    }
    let known = group_functions().chain(["CAST", "TRY_CAST", "EXTRACT"]).chain(functions::names());
    Diagnostic::new(format!("unknown function `{name}`")).help(
        match nearest(name, declared.into_iter().flat_map(UserFunctions::names).chain(known.map(|name| name as &str))) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "SHOW FUNCTIONS lists the functions".into(),
        },
    )
}
