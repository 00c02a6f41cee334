//! Carries out statements.

use std::collections::VecDeque;

use fuseline_plan::{LogicalGraph, Span};
use sqlparser::ast::Query;

use super::bind::Schema;
use super::refusal::unsupported;
use super::syntax::{self, CreateTable, Creation, Statement, Work};
use super::{Binder, Tokens, like};
use crate::catalog::{ColumnDefinition, ColumnKind, Name, Object, Setting, TableDefinition, View};
use crate::{Action, Job, Result, Session};

impl Session {
    /// Splits a span of the session's text into statements.
    pub(crate) fn sql_statements(&mut self, span: Span) -> VecDeque<Tokens> {
        let mut tokens = syntax::tokens_of(&self.sources, span);
        self.notices.append(&mut tokens.notices);
        tokens.into_statements()
    }

    pub(crate) fn execute(&mut self, statement: Tokens) -> Result<Option<Action>> {
        match syntax::statement(statement)? {
            Statement::CreateTable(creation, table) => self.create_table(creation, *table)?,
            Statement::CreateView(creation, view) => self.create_view(creation, view)?,
            Statement::Drop { kind, lifetime, if_exists, name } => {
                self.catalog.remove(&name, kind, lifetime, if_exists)?
            }
            Statement::Set(setting) => self.set(&setting)?,
            Statement::Reset(key) => self.settings.reset(key.as_deref()),
            Statement::Use => {}
            Statement::Jobs(command) => return Ok(Some(Action::Jobs(command))),
            Statement::Show(listing) => return Ok(Some(self.show(listing))),
            Statement::Describe(name) => return self.describe(&name).map(Some),
            Statement::Explain(detail, work) => return Ok(Some(Action::Explain(self.prepare(work)?.0, detail))),
            Statement::Run(work) => return self.run(work).map(|job| Some(Action::Run(job))),
        }
        Ok(None)
    }

    fn set(&mut self, setting: &Setting) -> Result<()> {
        let notice = self.settings.set(&setting.key, &setting.value).map_err(|error| error.at(setting.span))?;
        self.notices.extend(notice.map(|notice| notice.at(setting.span)));
        Ok(())
    }

    fn is_already_there(&self, creation: Creation, name: &Name) -> bool {
        creation.if_not_exists && self.catalog.holds(&name.text, creation.lifetime)
    }

    fn create_table(&mut self, creation: Creation, CreateTable { mut definition, like }: CreateTable) -> Result<()> {
        if let Some(like) = like {
            definition = like::merge(self.catalog.table(&like.table)?, definition, &like)?;
        }
        Schema::of(&definition, &self.sources)?;
        if self.is_already_there(creation, &definition.name) {
            return Ok(());
        }
        self.catalog.add(Object::Table(definition), creation.lifetime)
    }

    fn create_view(&mut self, creation: Creation, view: View) -> Result<()> {
        Binder::for_definitions(self, &mut LogicalGraph::default()).view(&view)?;
        if self.is_already_there(creation, &view.name) {
            return Ok(());
        }
        self.catalog.add(Object::View(view), creation.lifetime)
    }

    /// Binds a job. For a CREATE TABLE AS, also gives the table, which is not yet in the catalog.
    fn prepare(&self, work: Work) -> Result<(Job, Option<(TableDefinition, Creation)>)> {
        let mut graph = LogicalGraph::default();
        let mut binder = Binder::new(self, &mut graph);
        let mut created = None;
        match work {
            Work::Query(query) => binder.collect(&query)?,
            Work::Inserts(inserts) => inserts.iter().try_for_each(|insert| binder.insert(insert))?,
            Work::CreateAs(creation, table, query) if self.is_already_there(creation, &table.definition.name) => {
                let rows = binder.query(&query)?;
                binder.sink(&table.definition.name, &rows)?;
            }
            Work::CreateAs(creation, table, query) => {
                created = Some((create_as(&mut binder, *table, &query)?, creation))
            }
        }
        Ok((self.job(graph), created))
    }

    fn run(&mut self, work: Work) -> Result<Job> {
        let (mut job, created) = self.prepare(work)?;
        if let Some((table, creation)) = created {
            job.creates = Some(table.name.text.clone());
            self.catalog.add(Object::Table(table), creation.lifetime)?;
        }
        Ok(job)
    }
}

fn create_as(binder: &mut Binder, table: CreateTable, query: &Query) -> Result<TableDefinition> {
    let CreateTable { mut definition, like } = table;
    let span = definition.name.span;
    if like.is_some() || !definition.columns.is_empty() {
        let what = "CREATE TABLE AS with columns of its own, or with LIKE,";
        return Err(unsupported(what, "CREATE the TABLE first, and then INSERT INTO it").at(span));
    }
    let rows = binder.query(query)?;
    for field in rows.fields_named_apart() {
        let name = Name { text: field.name, span };
        definition.columns.push(ColumnDefinition { name, kind: ColumnKind::Physical(field.ty) });
    }
    binder.write_all(&definition, &rows, span)?;
    Ok(definition)
}
