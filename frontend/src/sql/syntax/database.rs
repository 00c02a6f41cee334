//! Parses the statements about catalogs and databases.

use fuseline_plan::Diagnostic;

use super::reader::Reader;
use super::statement::Statement;
use crate::Result;
use crate::catalog::{Organize, Path};
use crate::sql::refusal::unsupported;

impl Reader<'_, '_> {
    pub(super) fn create_database(&mut self) -> Result<Statement> {
        let (if_not_exists, path) = (self.if_not_exists()?, self.database_name()?);
        self.comment()?;
        if self.eat("WITH") {
            self.options()?;
        }
        Ok(Statement::Organize(Organize::CreateDatabase { path, if_not_exists }))
    }

    pub(super) fn create_catalog(&mut self) -> Result<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        self.comment()?;
        self.expect("WITH")?;
        let options = self.options()?;
        let option = |key: &str| options.iter().rfind(|option| option.key == key);
        if option("type").is_none_or(|kind| kind.value != "generic_in_memory") {
            let instead = "write 'type' = 'generic_in_memory', and declare its tables with CREATE TABLE";
            let span = option("type").map_or(name.span, |kind| kind.span);
            return Err(unsupported("a catalog that is not in memory", instead).at(span));
        }
        let default_database = option("default-database").map_or("default", |it| &it.value).into();
        Ok(Statement::Organize(Organize::CreateCatalog { name, default_database, if_not_exists }))
    }

    pub(super) fn drop_database(&mut self) -> Result<Statement> {
        let (if_exists, path) = (self.eat("IF EXISTS"), self.database_name()?);
        let cascade = !self.eat("RESTRICT") && self.eat("CASCADE");
        Ok(Statement::Organize(Organize::DropDatabase { path, if_exists, cascade }))
    }

    pub(super) fn drop_catalog(&mut self) -> Result<Statement> {
        Ok(Statement::Organize(Organize::DropCatalog { if_exists: self.eat("IF EXISTS"), name: self.name()? }))
    }

    pub(super) fn use_statement(&mut self) -> Result<Statement> {
        if self.sees("MODULES") {
            return Err(unsupported("USE MODULES", "remove it: all functions are built in").at(self.here()));
        }
        Ok(Statement::Organize(if self.eat("CATALOG") {
            Organize::UseCatalog(self.name()?)
        } else {
            Organize::UseDatabase(self.database_name()?)
        }))
    }

    pub(super) fn database_name(&mut self) -> Result<Path> {
        let path = self.table_name()?;
        if let [first, _] = &path.qualifiers[..] {
            let error = Diagnostic::new("a database's name has at most two parts").at(first.span);
            return Err(error.help("write catalog.database"));
        }
        Ok(path)
    }
}
