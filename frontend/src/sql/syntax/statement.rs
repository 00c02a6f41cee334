//! Parses statements. sqlparser parses the queries inside them.

use fuseline_plan::{Diagnostic, ExplainDetail, ExplainFormat, Span};
use sqlparser::ast::{Expr, Ident, Query};
use sqlparser::tokenizer::Token;

use super::create_table::CreateTable;
use super::reader::{Reader, name_of};
use super::tokens::bare_word;
use super::words::STATEMENTS;
use crate::catalog::{CATALOG, DATABASE, Kind, Lifetime, Name, Setting, View};
use crate::sql::refusal::unsupported;
use crate::{JobCommand, Result};

pub enum Statement {
    CreateTable(Creation, Box<CreateTable>),
    CreateView(Creation, View),
    Drop {
        kind: Kind,
        lifetime: Lifetime,
        if_exists: bool,
        name: Name,
    },
    Set(Setting),
    Reset(Option<String>),
    /// USE of the one catalog or database that there is.
    Use,
    Show(Listing),
    Describe(Name),
    Explain(ExplainDetail, Work),
    Run(Work),
    Jobs(JobCommand),
}

#[derive(Clone, Copy)]
pub struct Creation {
    pub lifetime: Lifetime,
    pub if_not_exists: bool,
}

#[derive(Clone, Copy)]
pub enum Listing {
    Tables,
    Views,
    Functions,
    Settings,
}

/// A statement that makes a job.
pub enum Work {
    Query(Box<Query>),
    /// One INSERT, or a statement set.
    Inserts(Vec<Insert>),
    CreateAs(Creation, Box<CreateTable>, Box<Query>),
}

pub struct Insert {
    pub table: Name,
    pub hint: Option<Span>,
    pub partition: Vec<(Name, Expr)>,
    pub columns: Vec<Name>,
    pub query: Box<Query>,
}

const EXPLAIN_DETAILS: &[&str] = &[
    "LOGICAL",
    "EXECUTION",
    "IR",
    "JSON",
    "DOT",
    "JSON_EXECUTION_PLAN",
    "CHANGELOG_MODE",
    "ESTIMATED_COST",
    "PLAN_ADVICE",
];

/// The name of a table or view, without the catalog and database that may qualify it.
pub fn object_name<'a>(path: impl IntoIterator<Item = &'a Ident>) -> Result<Name> {
    let mut parts = path.into_iter().map(name_of).collect::<Result<Vec<_>>>()?;
    let name = parts.pop().ok_or_else(|| Diagnostic::new("expected the name of a table"))?;
    let mut levels = [("database", DATABASE), ("catalog", CATALOG)].into_iter();
    for qualifier in parts.iter().rev() {
        let too_long = || Diagnostic::new("a table's name has at most three parts").at(qualifier.span);
        let (level, only) = levels.next().ok_or_else(too_long)?;
        check_only(qualifier, level, only)?;
    }
    Ok(name)
}

fn check_only(name: &Name, level: &str, only: &str) -> Result<()> {
    if name.text == only {
        return Ok(());
    }
    let error = Diagnostic::new(format!("unknown {level} `{}`", name.text)).at(name.span);
    Err(error.help(format!("the only {level} is `{only}`, and it need not be named")))
}

impl Reader<'_, '_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let start = self.here();
        let first = bare_word(self.peek(0)).unwrap_or_default().to_ascii_uppercase();
        let read: fn(&mut Self) -> Result<Statement> = match first.as_str() {
            "CREATE" => Self::create,
            "DROP" => Self::drop_statement,
            "SET" => Self::set,
            "RESET" => Self::reset,
            "USE" => Self::use_statement,
            "SHOW" => Self::show,
            "DESCRIBE" | "DESC" => |reader| Ok(Statement::Describe(reader.table_name()?)),
            "EXPLAIN" => Self::explain,
            "STOP" => Self::stop,
            "ALTER" => return Err(unsupported("ALTER", "DROP the table or view, and CREATE it again").at(start)),
            "UPDATE" | "DELETE" | "TRUNCATE" | "MERGE" | "UPSERT" => {
                return Err(
                    unsupported(&first, "write the rows that you want to a new table with INSERT INTO").at(start)
                );
            }
            "ADD" | "REMOVE" | "LOAD" | "UNLOAD" | "CALL" | "ANALYZE" | "COMPILE" => {
                return Err(unsupported(&first, "remove it: connectors and functions are built in").at(start));
            }
            _ => return self.work().map(Statement::Run),
        };
        self.advance();
        read(self)
    }

    pub(super) fn table_name(&mut self) -> Result<Name> {
        object_name(&self.path()?)
    }

    fn work(&mut self) -> Result<Work> {
        if self.eat("BEGIN STATEMENT SET") {
            self.expect_token(Token::SemiColon)?;
            return self.statement_set();
        }
        self.eat("EXECUTE");
        if self.eat("STATEMENT") {
            self.expect("SET BEGIN")?;
            self.statement_set()
        } else if self.sees("INSERT") {
            Ok(Work::Inserts(vec![self.insert()?]))
        } else if self.sees_query(0) || self.sees("TABLE") || *self.peek(0) == Token::LParen {
            self.query().map(Work::Query)
        } else {
            Err(self.expected_among("a statement", STATEMENTS))
        }
    }

    fn statement_set(&mut self) -> Result<Work> {
        let mut inserts = Vec::new();
        while inserts.is_empty() || !self.eat("END") {
            if !self.sees("INSERT") {
                let error = self.expected_among("INSERT or END", &["INSERT", "END"]);
                return Err(error.label("a statement set holds one INSERT or more, and closes with END"));
            }
            inserts.push(self.insert()?);
            if !self.eat_token(Token::SemiColon) {
                let error = self.expected("`;`");
                let ended = self.sees("INSERT") || self.sees("END");
                return Err(if ended { error.help("end each INSERT with a semicolon") } else { error });
            }
        }
        Ok(Work::Inserts(inserts))
    }

    fn insert(&mut self) -> Result<Insert> {
        self.expect("INSERT")?;
        if self.sees("OVERWRITE") {
            return Err(unsupported("INSERT OVERWRITE", "use INSERT INTO with a new or empty folder").at(self.here()));
        }
        self.expect("INTO")?;
        let table = self.table_name()?;
        let hint = self.hint();
        let mut partition = Vec::new();
        if self.eat("PARTITION") {
            partition = self.parenthesized(|reader| {
                let column = reader.name()?;
                reader.expect_token(Token::Eq)?;
                Ok((column, reader.expr()?))
            })?;
        }
        let lists_columns = *self.peek(0) == Token::LParen && *self.peek(1) != Token::LParen && !self.sees_query(1);
        let columns = if lists_columns { self.parenthesized(Self::name)? } else { Vec::new() };
        Ok(Insert { table, hint, partition, columns, query: self.query()? })
    }

    fn create(&mut self) -> Result<Statement> {
        if self.sees("OR REPLACE") {
            return Err(unsupported("CREATE OR REPLACE", "DROP it with IF EXISTS, and then CREATE it").at(self.here()));
        }
        let (lifetime, kind) = self.object_kind("CREATE")?;
        let if_not_exists = self.sees("IF NOT");
        if if_not_exists {
            self.expect("IF NOT EXISTS")?;
        }
        let creation = Creation { lifetime, if_not_exists };
        let name = self.table_name()?;
        if kind == Kind::Table {
            let table = Box::new(self.create_table(name)?);
            return Ok(if self.eat("AS") {
                Statement::Run(Work::CreateAs(creation, table, self.query()?))
            } else {
                Statement::CreateTable(creation, table)
            });
        }
        let columns = if *self.peek(0) == Token::LParen { self.parenthesized(Self::name)? } else { Vec::new() };
        self.comment()?;
        self.expect("AS")?;
        Ok(Statement::CreateView(creation, View { name, columns, query: self.skip(Self::query)? }))
    }

    fn object_kind(&mut self, verb: &str) -> Result<(Lifetime, Kind)> {
        let lifetime = if self.eat("TEMPORARY") { Lifetime::Temporary } else { Lifetime::Permanent };
        let others = [
            ("FUNCTION", "write the expression in place, or in a view"),
            ("SYSTEM FUNCTION", "write the expression in place, or in a view"),
            ("CATALOG", "declare the tables with CREATE TABLE; there is one catalog, in memory"),
            ("DATABASE", "declare the tables with CREATE TABLE; there is one database, in memory"),
            ("MATERIALIZED TABLE", "use CREATE TABLE ... AS SELECT"),
            ("MODEL", "tables and views are all that can be declared"),
        ];
        if let Some((what, instead)) = others.iter().find(|(what, _)| self.sees(what)) {
            return Err(unsupported(&format!("{verb} {what}"), instead).at(self.here()));
        }
        let kind = self.one_of("TABLE or VIEW", &["TABLE", "VIEW"])?;
        Ok((lifetime, if kind == "TABLE" { Kind::Table } else { Kind::View }))
    }

    fn drop_statement(&mut self) -> Result<Statement> {
        let (lifetime, kind) = self.object_kind("DROP")?;
        let if_exists = self.eat("IF EXISTS");
        Ok(Statement::Drop { kind, lifetime, if_exists, name: self.table_name()? })
    }

    fn set(&mut self) -> Result<Statement> {
        if *self.peek(0) == Token::EOF {
            return Ok(Statement::Show(Listing::Settings));
        }
        if bare_word(self.peek(0)).is_none() {
            return self.setting().map(Statement::Set);
        }
        let start = self.here();
        let key = self.setting_part("a key")?;
        self.expect_token(Token::Eq)?;
        let value = self.setting_part("a value")?;
        Ok(Statement::Set(Setting { key, value, span: self.since(start) }))
    }

    /// A string or, as Flink's SQL client also takes, text without quotes up to a space or `=`.
    fn setting_part(&mut self, what: &str) -> Result<String> {
        let (start, mut text) = (self.here(), String::new());
        while matches!(
            self.peek(0),
            Token::Word(_) | Token::Number(..) | Token::Period | Token::Minus | Token::Div | Token::Colon
        ) && (text.is_empty() || self.since(start).end == self.here().start)
        {
            text += &self.advance().token.to_string();
        }
        if text.is_empty() { self.string(what) } else { Ok(text) }
    }

    fn reset(&mut self) -> Result<Statement> {
        let key = if *self.peek(0) == Token::EOF { None } else { Some(self.setting_part("the key of a setting")?) };
        Ok(Statement::Reset(key))
    }

    fn use_statement(&mut self) -> Result<Statement> {
        let (level, only) = if self.eat("CATALOG") { ("catalog", CATALOG) } else { ("database", DATABASE) };
        let mut name = self.name()?;
        if only == DATABASE && self.eat_token(Token::Period) {
            check_only(&name, "catalog", CATALOG)?;
            name = self.name()?;
        }
        check_only(&name, level, only).map(|()| Statement::Use)
    }

    fn show(&mut self) -> Result<Statement> {
        if self.sees("CREATE") || self.sees("COLUMNS") {
            return Err(unsupported("this form of SHOW", "DESCRIBE lists a table's columns").at(self.here()));
        }
        let listings = ["TABLES", "VIEWS", "FUNCTIONS", "JOBS"];
        let listing = self.one_of("TABLES, VIEWS, FUNCTIONS or JOBS", &listings);
        Ok(Statement::Show(match listing? {
            "TABLES" => Listing::Tables,
            "VIEWS" => Listing::Views,
            "JOBS" => return Ok(Statement::Jobs(JobCommand::Show)),
            _ => Listing::Functions,
        }))
    }

    fn stop(&mut self) -> Result<Statement> {
        self.expect("JOB")?;
        let id = self.string("the id of a job")?;
        if !self.sees("WITH") {
            return Ok(Statement::Jobs(JobCommand::Cancel(id)));
        }
        self.expect("WITH SAVEPOINT")?;
        let drain = self.sees("WITH");
        if drain {
            self.expect("WITH DRAIN")?;
        }
        Ok(Statement::Jobs(JobCommand::Stop { id, drain }))
    }

    fn explain(&mut self) -> Result<Statement> {
        if self.eat("JOB") {
            return Ok(Statement::Jobs(JobCommand::Explain(self.string("the id of a job")?)));
        }
        let mut detail = ExplainDetail::default();
        self.eat("PLAN FOR");
        if EXPLAIN_DETAILS.iter().any(|word| self.sees(word)) {
            for word in self.list(|reader| reader.one_of("a detail of EXPLAIN", EXPLAIN_DETAILS))? {
                match word {
                    "LOGICAL" => detail.logical = true,
                    "EXECUTION" => detail.execution = true,
                    "IR" => detail.ir = true,
                    "JSON" | "JSON_EXECUTION_PLAN" => detail.format = ExplainFormat::Json,
                    "DOT" => detail.format = ExplainFormat::Dot,
                    // Flink's other details ask for nothing beyond the ordinary plan.
                    _ => {}
                }
            }
        }
        let start = self.here();
        let no_job = || Diagnostic::new("EXPLAIN needs a statement that makes a job").at(start);
        let statement = if self.eat("CREATE") { self.create()? } else { Statement::Run(self.work()?) };
        match statement {
            Statement::Run(work) => Ok(Statement::Explain(detail, work)),
            _ => Err(no_job().help("explain a SELECT, an INSERT, a statement set or a CREATE TABLE AS")),
        }
    }
}
