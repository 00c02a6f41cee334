//! Binds INSERT: fits rows to the columns of a table, and ends them in its sink.

use fuseline_expr::{Expr, TypeKind, Value, build};
use fuseline_plan::{self as plan, Diagnostic, NodeId, Operation, Sink, Span, Table};

use super::schema::Access;
use super::{Binder, Item, Placed, Relation, columns_counted};
use crate::Result;
use crate::catalog::{Name, Path, check_distinct};
use crate::sql::syntax::Insert;
use crate::sql::syntax::forms::place;

impl Binder<'_> {
    /// Writes rows to a table of the catalog, column by column. Gives the sink's node.
    pub fn sink(&mut self, path: &Path, rows: &Relation) -> Result<NodeId> {
        let table = self.connect(self.session.catalog.table(path)?, None, Access::Write)?;
        let (targets, values) = ((0..table.columns.len()).collect::<Vec<_>>(), vec![None; table.columns.len()]);
        self.write(table, rows, &targets, values, path.span)
    }

    pub fn insert(&mut self, insert: &Insert) -> Result<()> {
        let table = self.connect(self.session.catalog.table(&insert.table)?, insert.hint, Access::Write)?;
        check_distinct(insert.partition.iter().map(|(name, _)| name).chain(&insert.columns), "column")?;
        let mut values = vec![None; table.columns.len()];
        for (name, value) in &insert.partition {
            let at = position(&table, table.partitioned_by.iter().copied(), name, "partition column")?;
            let bound = self.session.scalars(&[]).scalar(value, "PARTITION")?;
            values[at] = Some(build::cast(bound, table.columns[at].ty.kind.clone()).at(place(value))?);
        }
        let all = 0..table.columns.len();
        let targets: Vec<_> = match &insert.columns[..] {
            [] => all.filter(|at| values[*at].is_none()).collect(),
            names => names.iter().map(|name| position(&table, all.clone(), name, "column")).collect::<Result<_>>()?,
        };
        let rows = self.query(&insert.query)?;
        self.write(table, &rows, &targets, values, insert.table.span).map(drop)
    }

    /// The columns of `rows` go to the `targets`. The table's other columns take their `values`, or NULL.
    pub(super) fn write(
        &mut self,
        table: Table,
        rows: &Relation,
        targets: &[usize],
        mut values: Vec<Option<Expr>>,
        span: Span,
    ) -> Result<NodeId> {
        if targets.len() != rows.columns.len() {
            let (takes, given) = (columns_counted(targets.len()), rows.columns.len());
            let names: Vec<_> = targets.iter().map(|at| table.columns[*at].name.as_str()).collect();
            let error = Diagnostic::new(format!("`{}` takes {takes}, but is given {given}", table.name)).at(span);
            return Err(error.help(format!("give it ({}), in that order", names.join(", "))));
        }
        targets.iter().zip(rows.items(span)).for_each(|(at, item)| values[*at] = Some(item.expr));
        let item = |(column, value): (&plan::Column, Option<Expr>)| {
            let expr = fit(value, column, &table.name).map_err(|error| error.at(span))?;
            Ok(Item { expr, name: column.name.clone(), span })
        };
        let items = table.columns.iter().zip(values).map(item).collect::<Result<_>>()?;
        let fitted = self.calc(rows, None, items, span);
        Ok(self.add(Operation::Sink(Sink::Table(table)), vec![fitted.node], fitted.columns, span).node)
    }
}

fn position(table: &Table, among: impl Iterator<Item = usize> + Clone, name: &Name, what: &str) -> Result<usize> {
    let name_at = |at: usize| table.columns[at].name.as_str();
    among.clone().find(|at| name_at(*at) == name.text).ok_or_else(|| name.unknown(what, among.map(name_at)))
}

/// Converts a value to its column's type. It stays nullable, as the sink enforces NOT NULL.
fn fit(value: Option<Expr>, plan::Column { name, ty, .. }: &plan::Column, table: &str) -> Result<Expr> {
    if value.is_none() && !ty.nullable {
        let error = Diagnostic::new(format!("the column `{name}` of `{table}` is NOT NULL, and is given no value"));
        return Err(error.help("add it to the list of columns"));
    }
    let value = value.unwrap_or(Expr::literal(Value::Null, TypeKind::Null));
    let given = value.ty.kind.clone();
    build::assign(value, &ty.clone().with_nullable(true)).map_err(|_| {
        let error = Diagnostic::new(format!("the column `{name}` of `{table}` is {}, but is given {given}", ty.kind));
        error.help(format!("columns match by position; reorder them, or write CAST(... AS {})", ty.kind))
    })
}
