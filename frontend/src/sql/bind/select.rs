//! Binds SELECT and its list of items.

use fuseline_expr::{TypeKind, build};
use fuseline_plan::{Diagnostic, Span};
use sqlparser::ast::{
    self, Distinct, GroupByExpr, OrderByExpr, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::order::Sortable;
use super::over::Overs;
use super::scalar::condition;
use super::special_calls::pinned_columns;
use super::state_ttl::StateTtls;
use super::{Binder, Item, Placed, Relation, Scalars};
use crate::Result;
use crate::sql::refusal::{Missing, refuse_foreign};
use crate::sql::syntax::forms::{Form, place};
use crate::sql::syntax::{hinted_ttls, name_of, span_of};

impl Binder<'_> {
    pub(super) fn sortable_select(&mut self, select: &Select, order_by: &[OrderByExpr]) -> Result<Sortable> {
        let span = span_of(select.select_token.0.span);
        let group_by = check_clauses(select, span)?;
        let outer = std::mem::replace(&mut self.state_ttls, StateTtls(hinted_ttls(&self.session.sources, span)?));
        let input = self.filtered_rows(select, span).map_err(|error| explain_alias(error, &select.projection));
        let (ttls, input) = (std::mem::replace(&mut self.state_ttls, outer), input?);
        ttls.check_tables(&input)?;
        let (first, ttl_ms) = (self.graph.nodes.len(), ttls.of(&input));
        let output = self.select_from(input, select, &group_by, order_by, span);
        self.limit_aggregates(first, ttl_ms);
        output.map_err(|error| explain_alias(error, &select.projection))
    }

    fn select_from(
        &mut self,
        mut input: Relation,
        select: &Select,
        group_by: &[&ast::Expr],
        order_by: &[OrderByExpr],
        span: Span,
    ) -> Result<Sortable> {
        let (visible, group_by) = self.group_by(&input, group_by)?;
        let (mut scalars, keys) = (self.scalars_over(&visible), group_by.keys.clone());
        if keys.is_empty() {
            scalars.pinned = pinned_columns(&self.graph.nodes[input.node]);
        }
        scalars.group_by = group_by;
        scalars.overs = Some(Overs::of(select)?);
        let mut items = scalars.items(&select.projection)?;
        let mut qualify = select.qualify.as_ref().map(|test| scalars.qualify(test, &items)).transpose()?;
        let (width, order) = (items.len(), scalars.sort_keys(order_by, &mut items)?);
        let (overs, is_distinct) = (scalars.overs.take(), select.distinct == Some(Distinct::Distinct));
        if let Some(key) = items.get(width).filter(|_| is_distinct) {
            let error = Diagnostic::new("with DISTINCT, ORDER BY can only use what is selected");
            return Err(error.at(key.span).help("add it to the select list"));
        }
        let mut having = None;
        if let Some(test) = &select.having {
            let mut bound = condition(scalars.whole(test)?, "HAVING").at(place(test))?;
            scalars.regroup(&mut bound, &keys, place(test))?;
            having = Some(bound);
        }
        let is_grouped = select.group_by != GroupByExpr::Expressions(Vec::new(), Vec::new());
        if is_grouped || having.is_some() || !scalars.calls.is_empty() {
            items
                .iter_mut()
                .chain(&mut qualify)
                .try_for_each(|item| scalars.regroup(&mut item.expr, &keys, item.span))?;
            input = self.group(&input, &scalars.group_by, scalars.calls, span)?;
        }
        let output = self.compute(input, [having, qualify.map(|test| test.expr)], items, overs, span);
        Ok(Sortable { rows: if is_distinct { self.distinct(&output, span)? } else { output }, width, order })
    }
}

/// Says why a name that the select list gives is unknown.
fn explain_alias(error: Diagnostic, items: &[SelectItem]) -> Diagnostic {
    let is_missed = |item: &SelectItem| {
        matches!(item, SelectItem::ExprWithAlias { expr, alias }
            if error.message == format!("unknown column `{}`", alias.value) && error.span != Some(place(expr)))
    };
    if items.iter().any(is_missed) {
        return error.help("a query cannot read its own aliases: repeat the expression, or name it in a subquery");
    }
    error
}

/// Refuses every clause that [`Binder::sortable_select`] does not bind, and gives the keys of GROUP BY.
fn check_clauses(select: &Select, span: Span) -> Result<Vec<&ast::Expr>> {
    let Select {
        select_token: _,
        optimizer_hints: _,
        top_before_distinct: _,
        window_before_qualify: _,
        projection: _,
        from: _,
        selection: _,
        having: _,
        distinct,
        select_modifiers,
        top,
        exclude,
        into,
        lateral_views,
        prewhere,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        named_window: _,
        qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let foreign = [
        (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (select_modifiers.is_some() || value_table_mode.is_some(), "this word after SELECT"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (*flavor != SelectFlavor::Standard, "FROM before SELECT"),
    ];
    refuse_foreign(&foreign, span)?;
    match group_by {
        GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => Ok(keys.iter().collect()),
        _ => Err(Missing::Foreign("GROUP BY ALL, or WITH after GROUP BY,").at(span).help("list the keys")),
    }
}

impl Scalars<'_> {
    pub fn items(&mut self, list: &[SelectItem]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in list {
            let (expr, name) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, implied_name(expr).unwrap_or(Item::default_name(items.len()))),
                SelectItem::ExprWithAlias { expr, alias } => (expr, name_of(alias)?.text),
                SelectItem::Wildcard(options) => {
                    items.extend(self.wildcard(&[], options)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    let path: Vec<_> = table.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                    items.extend(self.wildcard(&path, options)?);
                    continue;
                }
                _ => return Err(Missing::Foreign("this kind of item after SELECT").into()),
            };
            items.push(Item { expr: self.whole(expr)?, name, span: place(expr) });
        }
        Ok(items)
    }

    /// `*`, `table.*`, or the fields of a ROW.
    fn wildcard(&mut self, path: &[ast::Ident], options: &WildcardAdditionalOptions) -> Result<Vec<Item>> {
        let span = span_of(options.wildcard_token.0.span);
        refuse_foreign(&[(*options != WildcardAdditionalOptions::default(), "a clause after `*`")], span)?;
        let names = path.iter().map(name_of).collect::<Result<Vec<_>>>()?;
        if !names.is_empty() && !self.scope.is_table(&names) && (names.len() > 1 || self.scope.has_column(&names)) {
            let row = self.column(path)?;
            let TypeKind::Row(fields) = &row.ty.kind else {
                let error = Diagnostic::new(format!("`.*` needs a table or a ROW, but this is {}", row.ty.kind));
                return Err(error.at(span).help("remove the `.*`"));
            };
            let item =
                |name: &String| Ok(Item { expr: build::field(row.clone(), name).at(span)?, name: name.clone(), span });
            return fields.iter().map(|field| item(&field.name)).collect();
        }
        let positions = self.scope.expand(names.last())?;
        if positions.is_empty() {
            return Err(Diagnostic::new("`*` stands for no column here").at(span).help("add a FROM clause"));
        }
        let items = positions.into_iter().map(|at| self.scope.columns[at].item(at, span));
        Ok(items.map(|item| Item { expr: self.group_by.widen(item.expr), ..item }).collect())
    }
}

/// The name of a column or a field, which an item keeps.
fn implied_name(expr: &ast::Expr) -> Option<String> {
    match (expr, Form::of(expr)) {
        (ast::Expr::CompoundIdentifier(path), _) => path.last().map(|name| name.value.clone()),
        (ast::Expr::Identifier(name), _) => Some(name.value.clone()),
        (_, Some((Form::Parentheses | Form::Field, operands))) => implied_name(operands.last()?),
        _ => None,
    }
}
