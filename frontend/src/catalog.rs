//! The tables and views that a session has declared.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use fuseline_expr::Type;
use fuseline_expr::spelling::nearest;
use fuseline_plan::{Diagnostic, Span};

use crate::Result;

pub const CATALOG: &str = "default_catalog";
pub const DATABASE: &str = "default_database";

/// A name, and where it was written.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// `'key' = 'value'`: an option of a table, or a setting.
#[derive(Clone)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub span: Span,
}

#[derive(Clone)]
pub struct TableDefinition {
    pub name: Name,
    pub columns: Vec<ColumnDefinition>,
    pub watermark: Option<WatermarkDefinition>,
    pub primary_key: Vec<Name>,
    pub partitioned_by: Vec<Name>,
    /// Of two with one key, the later counts.
    pub options: Vec<Setting>,
}

#[derive(Clone)]
pub struct ColumnDefinition {
    pub name: Name,
    pub kind: ColumnKind,
}

#[derive(Clone)]
pub enum ColumnKind {
    Physical(Type),
    /// A virtual one is only read.
    Metadata {
        ty: Type,
        key: String,
        is_virtual: bool,
    },
    /// With the text of its expression.
    Computed(Span),
}

#[derive(Clone)]
pub struct WatermarkDefinition {
    pub column: Name,
    pub expr: Span,
}

pub struct View {
    pub name: Name,
    /// Empty if the query names the columns.
    pub columns: Vec<Name>,
    pub query: Span,
}

pub enum Object {
    Table(TableDefinition),
    View(View),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Table,
    View,
}

/// Both end with the session, but a temporary object hides a permanent one of its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Permanent,
    Temporary,
}

#[derive(Default)]
pub struct Catalog {
    permanent: BTreeMap<String, Object>,
    temporary: BTreeMap<String, Object>,
}

impl Name {
    /// The error for a name that is not among the `known` ones.
    pub fn unknown<'a>(&self, what: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        const MOST_LISTED: usize = 12;
        let known: Vec<_> = known.into_iter().collect();
        let error = Diagnostic::new(format!("unknown {what} `{}`", self.text)).at(self.span);
        let other_case = known.iter().find(|name| name.to_lowercase() == self.text.to_lowercase());
        if let Some(meant) = other_case {
            error.help(format!("did you mean `{meant}`? Names are case-sensitive"))
        } else if let Some(meant) = nearest(&self.text, known.iter().copied()) {
            error.help(format!("did you mean `{meant}`?"))
        } else if known.is_empty() {
            error
        } else {
            let listed: Vec<_> = known.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
            let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
            error.help(format!("the {what}s are {}{more}", listed.join(", ")))
        }
    }

    pub fn repeated(&self, what: &str) -> Diagnostic {
        let error = Diagnostic::new(format!("the {what} `{}` is named twice", self.text));
        error.at(self.span).help("rename or remove one of the two")
    }
}

pub fn check_distinct<'a>(names: impl IntoIterator<Item = &'a Name>, what: &str) -> Result<()> {
    let mut seen = HashSet::new();
    names.into_iter().find(|name| !seen.insert(&name.text)).map_or(Ok(()), |name| Err(name.repeated(what)))
}

impl TableDefinition {
    pub fn new(name: Name) -> Self {
        let (primary_key, partitioned_by) = (Vec::new(), Vec::new());
        Self { name, columns: Vec::new(), watermark: None, primary_key, partitioned_by, options: Vec::new() }
    }
}

impl Object {
    fn name(&self) -> &Name {
        match self {
            Self::Table(table) => &table.name,
            Self::View(view) => &view.name,
        }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Table(_) => Kind::Table,
            Self::View(_) => Kind::View,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Table { "table" } else { "view" })
    }
}

/// The statement that drops such an object.
fn drop_statement(kind: Kind, lifetime: Lifetime) -> String {
    let temporary = if lifetime == Lifetime::Temporary { "TEMPORARY " } else { "" };
    format!("DROP {temporary}{}", kind.to_string().to_uppercase())
}

impl Catalog {
    fn shelf(&mut self, lifetime: Lifetime) -> &mut BTreeMap<String, Object> {
        match lifetime {
            Lifetime::Permanent => &mut self.permanent,
            Lifetime::Temporary => &mut self.temporary,
        }
    }

    fn visible(&self, name: &str) -> Option<(&Object, Lifetime)> {
        let temporary = self.temporary.get(name).map(|object| (object, Lifetime::Temporary));
        temporary.or_else(|| self.permanent.get(name).map(|object| (object, Lifetime::Permanent)))
    }

    /// In alphabetical order.
    pub fn names(&self) -> BTreeSet<&str> {
        self.permanent.keys().chain(self.temporary.keys()).map(String::as_str).collect()
    }

    pub fn get(&self, name: &str) -> Option<&Object> {
        self.visible(name).map(|(object, _)| object)
    }

    pub fn find(&self, name: &Name) -> Result<&Object> {
        self.get(&name.text).ok_or_else(|| self.unknown(name, []))
    }

    /// The error for a name that is neither here nor among the `local` ones.
    pub fn unknown<'a>(&'a self, name: &Name, local: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        let error = name.unknown("table", local.into_iter().chain(self.names()));
        if error.help.is_some() { error } else { error.help("declare it first, with CREATE TABLE") }
    }

    /// Finds a table where a view will not do.
    pub fn table(&self, name: &Name) -> Result<&TableDefinition> {
        match self.find(name)? {
            Object::Table(table) => Ok(table),
            Object::View(_) => {
                let error = Diagnostic::new(format!("`{}` is a view, and a table is needed here", name.text));
                Err(error.at(name.span).help("name a table that CREATE TABLE declared"))
            }
        }
    }

    pub fn holds(&self, name: &str, lifetime: Lifetime) -> bool {
        if lifetime == Lifetime::Temporary { &self.temporary } else { &self.permanent }.contains_key(name)
    }

    pub fn add(&mut self, object: Object, lifetime: Lifetime) -> Result<()> {
        let name = object.name().clone();
        if let Some(kind) = self.shelf(lifetime).get(&name.text).map(Object::kind) {
            let error = Diagnostic::new(format!("the {kind} `{}` already exists", name.text)).at(name.span);
            return Err(error.help(format!("use IF NOT EXISTS, or {} first", drop_statement(kind, lifetime))));
        }
        self.shelf(lifetime).insert(name.text, object);
        Ok(())
    }

    pub fn remove(&mut self, name: &Name, kind: Kind, lifetime: Lifetime, if_exists: bool) -> Result<()> {
        match self.visible(&name.text).map(|(object, lifetime)| (object.kind(), lifetime)) {
            Some(found) if found == (kind, lifetime) => {
                self.shelf(lifetime).remove(&name.text);
                Ok(())
            }
            None | Some((_, Lifetime::Permanent)) if if_exists => Ok(()),
            None => Err(name.unknown(&kind.to_string(), self.names())),
            Some((found, found_lifetime)) => {
                let which = if found_lifetime == Lifetime::Temporary { "temporary" } else { "permanent" };
                let error = Diagnostic::new(format!("`{}` is a {which} {found}", name.text)).at(name.span);
                Err(error.help(format!("use {}", drop_statement(found, found_lifetime))))
            }
        }
    }

    /// Drops whatever the name stands for.
    pub fn forget(&mut self, name: &str) {
        if self.temporary.remove(name).is_none() {
            self.permanent.remove(name);
        }
    }
}
