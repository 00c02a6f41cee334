//! Carries out ALTER. It changes a copy, which takes the place of the original if it is sound.

use fuseline_plan::Diagnostic;

use super::bind::Schema;
use super::syntax::{Alter, Change, Element, Position, TableChange};
use crate::catalog::{Kind, Lifetime, Name, Object, TableDefinition};
use crate::{Result, Session};

impl Session {
    pub(super) fn alter(&mut self, Alter { kind, path, if_exists, change }: Alter) -> Result<()> {
        if if_exists && self.catalog.find(&path).is_err() {
            return Ok(());
        }
        let mut object = match kind {
            Kind::Table => Object::Table(self.catalog.table(&path)?.clone()),
            Kind::View => Object::View(self.catalog.view(&path)?.clone()),
        };
        let mut id = self.catalog.identify(&path)?;
        let lifetime = self.catalog.visible(&id).map_or(Lifetime::Permanent, |(_, lifetime)| lifetime);
        match (change, &mut object) {
            (Change::Table(change), Object::Table(table)) => {
                apply(change, table, &path)?;
                Schema::of(table, self).map_err(|error| error.label("ALTER TABLE would leave the table like this"))?;
            }
            (Change::Query(query), Object::View(view)) => {
                (view.query, view.columns, view.home) = (query, Vec::new(), self.catalog.current_database().clone());
                self.check_view(view, &id)?;
            }
            (Change::Rename(new), object) => {
                let new_id = self.catalog.identify_within(&new, &id.database)?;
                self.catalog.check_free(&new, &new_id, lifetime).map_err(|error| error.help("choose another name"))?;
                self.catalog.forget(&std::mem::replace(&mut id, new_id));
                object.rename(new.name);
            }
            _ => unreachable!("each kind of object is parsed with its own changes"),
        }
        self.catalog.put(id, object, lifetime);
        Ok(())
    }
}

fn apply(change: TableChange, table: &mut TableDefinition, name: &Name) -> Result<()> {
    match change {
        TableChange::Add(elements) => elements.into_iter().try_for_each(|it| declare(it, table, false))?,
        TableChange::Modify(elements) => elements.into_iter().try_for_each(|it| declare(it, table, true))?,
        TableChange::DropColumns(columns) => {
            for column in &columns {
                let at = position(table, column)?;
                table.columns.remove(at);
            }
        }
        TableChange::DropPrimaryKey => {
            check_has(name, "primary key", !std::mem::take(&mut table.primary_key).is_empty(), true)?
        }
        TableChange::DropWatermark => check_has(name, "watermark", table.watermark.take().is_some(), true)?,
        TableChange::RenameColumn(old, new) => {
            let at = position(table, &old)?;
            table.primary_key.iter_mut().filter(|key| key.text == old.text).for_each(|key| key.clone_from(&new));
            table.columns[at].name = new;
        }
        TableChange::Set(options) => {
            table.options.retain(|old| options.iter().all(|new| new.key != old.key));
            table.options.extend(options);
        }
        TableChange::Reset(keys) => table.options.retain(|option| !keys.contains(&option.key)),
    }
    Ok(())
}

/// Adds an element or, if it `modifies`, puts it in the place of the one that is there.
fn declare(Element { declared, position: place }: Element, table: &mut TableDefinition, modifies: bool) -> Result<()> {
    for column in declared.columns {
        let mut at = table.columns.len();
        if modifies {
            at = position(table, &column.name)?;
            table.columns.remove(at);
        }
        match &place {
            Some(Position::First) => at = 0,
            Some(Position::After(other)) => at = position(table, other)? + 1,
            None => {}
        }
        table.columns.insert(at, column);
    }
    if !declared.primary_key.is_empty() {
        check_has(&declared.name, "primary key", !table.primary_key.is_empty(), modifies)?;
        table.primary_key = declared.primary_key;
    }
    if declared.watermark.is_some() {
        check_has(&declared.name, "watermark", table.watermark.is_some(), modifies)?;
        table.watermark = declared.watermark;
    }
    Ok(())
}

fn check_has(table: &Name, what: &str, has: bool, must_have: bool) -> Result<()> {
    if has == must_have {
        return Ok(());
    }
    let (state, help) =
        if has { ("already has a", "change it with MODIFY") } else { ("has no", "give it one with ADD") };
    Err(Diagnostic::new(format!("`{}` {state} {what}", table.text)).at(table.span).help(help))
}

fn position(table: &TableDefinition, column: &Name) -> Result<usize> {
    let names = || table.columns.iter().map(|column| column.name.text.as_str());
    names().position(|name| name == column.text).ok_or_else(|| column.unknown("column", names()))
}
