//! Parses ALTER TABLE and ALTER VIEW.

use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::statement::Statement;
use crate::Result;
use crate::catalog::{Kind, Name, Path, Setting, TableDefinition};
use crate::sql::refusal::unsupported;

pub struct Alter {
    pub kind: Kind,
    pub path: Path,
    pub if_exists: bool,
    pub change: Change,
}

pub enum Change {
    Rename(Path),
    /// A view's new query.
    Query(fuseline_plan::Span),
    Table(TableChange),
}

pub enum TableChange {
    Add(Vec<Element>),
    Modify(Vec<Element>),
    DropColumns(Vec<Name>),
    DropPrimaryKey,
    DropWatermark,
    RenameColumn(Name, Name),
    Set(Vec<Setting>),
    Reset(Vec<String>),
}

/// A column, a primary key or a watermark, as a table that has nothing else.
pub struct Element {
    pub declared: TableDefinition,
    pub position: Option<Position>,
}

pub enum Position {
    First,
    After(Name),
}

impl Reader<'_, '_> {
    pub(super) fn alter(&mut self) -> Result<Statement> {
        if let Some(what) = ["DATABASE", "CATALOG", "FUNCTION", "MODEL"].into_iter().find(|what| self.sees(what)) {
            return Err(unsupported(&format!("ALTER {what}"), "DROP it, and CREATE it again").at(self.here()));
        }
        let kind = self.table_or_view("ALTER")?;
        let (if_exists, path) = (self.eat("IF EXISTS"), self.table_name()?);
        let change = if self.eat("RENAME TO") {
            Change::Rename(self.table_name()?)
        } else if kind == Kind::View {
            self.one_of("AS or RENAME TO", &["AS"])?;
            Change::Query(self.skip(Self::query)?)
        } else {
            Change::Table(self.table_change(&path)?)
        };
        Ok(Statement::Alter(Box::new(Alter { kind, path, if_exists, change })))
    }

    fn table_change(&mut self, table: &Name) -> Result<TableChange> {
        let verbs = ["ADD", "MODIFY", "DROP", "RENAME", "SET", "RESET"];
        let verb = self.one_of("ADD, MODIFY, DROP, RENAME, SET or RESET", &verbs)?;
        if let Some(what) = ["PARTITION", "DISTRIBUTION", "IF"].into_iter().find(|what| self.sees(what)) {
            let what = format!("ALTER TABLE {verb} {}", if what == "IF" { "PARTITION" } else { what });
            return Err(
                unsupported(&what, "remove it: a table's partitions are the folders in its path").at(self.here())
            );
        }
        Ok(match verb {
            "ADD" => TableChange::Add(self.one_or_list(|reader| reader.element(table))?),
            "MODIFY" => TableChange::Modify(self.one_or_list(|reader| reader.element(table))?),
            "DROP" if self.eat("PRIMARY KEY") => TableChange::DropPrimaryKey,
            "DROP" if self.eat("CONSTRAINT") => self.name().map(|_| TableChange::DropPrimaryKey)?,
            "DROP" if self.eat("WATERMARK") => TableChange::DropWatermark,
            "DROP" => TableChange::DropColumns(self.one_or_list(Self::name)?),
            "RENAME" => {
                let old = self.name()?;
                self.expect("TO")?;
                TableChange::RenameColumn(old, self.name()?)
            }
            "SET" => TableChange::Set(self.options()?),
            _ => TableChange::Reset(self.parenthesized(|reader| reader.string("the key of an option"))?),
        })
    }

    fn one_or_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.peek(0) == Token::LParen { self.parenthesized(item) } else { Ok(vec![item(self)?]) }
    }

    fn element(&mut self, table: &Name) -> Result<Element> {
        let mut declared = TableDefinition::new(table.clone());
        self.table_element(&mut declared)?;
        let position = match () {
            () if declared.columns.is_empty() => None,
            () if self.eat("FIRST") => Some(Position::First),
            () if self.eat("AFTER") => Some(Position::After(self.name()?)),
            () => None,
        };
        Ok(Element { declared, position })
    }
}
