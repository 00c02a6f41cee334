//! Binds CREATE TABLE AS, whose table has the columns of its query.

use std::collections::HashMap;

use fuseline_plan::Diagnostic;
use sqlparser::ast::Query;

use super::schema::Access;
use super::{Binder, Schema};
use crate::Result;
use crate::catalog::{ColumnDefinition, ColumnKind, Name, TableDefinition, check_distinct};
use crate::sql::refusal::unsupported;
use crate::sql::syntax::CreateTable;

impl Binder<'_> {
    /// Gives the table. A column that it declares takes the place of the query's of that name, or else comes first.
    pub fn create_as(&mut self, table: CreateTable, query: &Query) -> Result<TableDefinition> {
        let CreateTable { mut definition, order, like, .. } = table;
        let span = definition.name.span;
        if like.is_some() {
            return Err(unsupported("CREATE TABLE AS with LIKE", "CREATE the TABLE, and then INSERT INTO it").at(span));
        }
        check_distinct(definition.columns.iter().map(|column| &column.name).chain(&order), "column")?;
        let rows = self.query(query)?;
        let fields = rows.fields_named_apart();
        let places: HashMap<&str, usize> = fields.iter().map(|field| field.name.as_str()).zip(0..).collect();
        let mut columns = Vec::new();
        for field in &fields {
            let name = Name { text: field.name.clone(), span };
            columns.push(ColumnDefinition { name, kind: ColumnKind::Physical(field.ty.clone()) });
        }
        for own in std::mem::take(&mut definition.columns) {
            match places.get(own.name.text.as_str()) {
                Some(at) => columns[*at] = own,
                None => definition.columns.push(own),
            }
        }
        if !order.is_empty() {
            let known = || fields.iter().map(|field| field.name.as_str());
            let find = |name: &Name| places.get(name.text.as_str()).ok_or_else(|| name.unknown("column", known()));
            columns = order.iter().map(|name| Ok(columns[*find(name)?].clone())).collect::<Result<_>>()?;
        }
        definition.columns.extend(columns);
        Schema::of(&definition, self.session)?;
        let table = self.connect(&definition, None, Access::Write)?;
        let stored: HashMap<&str, usize> = table.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
        let target = |name: &str| {
            stored.get(name).copied().ok_or_else(|| {
                let error = Diagnostic::new(format!("`{}` has no place for the query's column `{name}`", table.name));
                error.at(span).help("give the table a stored column of that name, or leave it out of the query")
            })
        };
        let targets = fields.iter().map(|field| target(&field.name)).collect::<Result<Vec<_>>>()?;
        let values = vec![None; table.columns.len()];
        self.write(table, &rows, &targets, values, span)?;
        Ok(definition)
    }
}
