//! Binds UNNEST.

use fuseline_expr::{Field, Type, TypeKind, Value};
use fuseline_plan::{Diagnostic, JoinKind, Operation, Span, Unnest};
use sqlparser::ast::{self, JoinOperator};

use super::join::dependent_join;
use super::relation::rename;
use super::{Binder, Column, Relation};
use crate::Result;
use crate::catalog::Name;
use crate::sql::refusal::unsupported;
use crate::sql::syntax::forms::place;

pub struct UnnestCall<'a> {
    pub collection: &'a ast::Expr,
    pub ordinality: bool,
}

impl Binder<'_> {
    pub(super) fn unnest(
        &mut self,
        left: &Relation,
        call: &UnnestCall,
        alias: Option<(Name, Vec<Name>)>,
        operator: Option<&JoinOperator>,
        span: Span,
    ) -> Result<Relation> {
        let (outer, on) = dependent_join(operator, "UNNEST", span).map(|(kind, on)| (kind == JoinKind::Left, on))?;
        let collection = self.scalars(left).scalar(call.collection, "UNNEST")?;
        let item = item_type(&collection.ty).map_err(|error| error.at(place(call.collection)))?;
        let spread = matches!(item.kind, TypeKind::Row(_));
        let mut added = added_columns(item, call.ordinality, outer);
        if let Some((name, names)) = &alias {
            // A lone column goes by the name of its table.
            let lone = names.is_empty() && added.len() == 1 && !spread;
            rename(&mut added, name, if lone { std::slice::from_ref(name) } else { names })?;
        }
        let keep = (0..left.columns.len()).collect();
        let unnest = Unnest { keep, collection, spread, ordinality: call.ordinality, outer };
        let mut rows =
            self.add(Operation::Unnest(unnest), vec![left.node], [left.columns.clone(), added].concat(), span);
        if let Some(on) = on {
            let filter = self.condition(on, &rows.columns, "ON")?;
            match filter.as_literal() {
                Some(Value::Bool(true)) => {}
                _ if outer => {
                    let instead = "write LEFT JOIN LATERAL (SELECT * FROM UNNEST(...) AS t (x) WHERE ...) ON TRUE";
                    return Err(unsupported("LEFT JOIN UNNEST with a condition", instead).at(place(on)));
                }
                _ => rows.node = self.calc(&rows, Some(filter), rows.items(span), span).node,
            }
        }
        Ok(rows)
    }
}

fn item_type(collection: &Type) -> Result<Type> {
    match &collection.kind {
        TypeKind::Multiset(element) => Ok((**element).clone()),
        other => other.element().ok_or_else(|| {
            let error = Diagnostic::new(format!("UNNEST needs an ARRAY or a MAP, but this is {other}"));
            error.help("SPLIT(text, ',') makes an array of a string")
        }),
    }
}

fn added_columns(item: Type, ordinality: bool, outer: bool) -> Vec<Column> {
    let mut fields = match item.kind {
        TypeKind::Row(fields) => fields,
        _ => vec![Field::new("f0", item.clone())],
    };
    fields.iter_mut().for_each(|field| field.ty.nullable |= item.nullable || outer);
    fields.extend(ordinality.then(|| Field::new("ordinality", TypeKind::Int.not_null().with_nullable(outer))));
    fields.into_iter().map(Column::plain).collect()
}
