//! The functions that a session has declared.
//!
//! A body is bound when it is declared, with the functions that exist then. So none can call itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use fuseline_expr::{Field, UserFunction, build, functions};
use fuseline_plan::Diagnostic;

use super::Column;
use super::syntax::forms::place;
use super::syntax::{CreateFunction, Creation};
use crate::catalog::{Lifetime, Name, check_distinct};
use crate::{Result, Session};

/// By their names in upper case, and whether they are temporary.
#[derive(Default)]
pub struct UserFunctions(BTreeMap<(String, bool), Arc<UserFunction>>);

fn key(name: &str, lifetime: Lifetime) -> (String, bool) {
    (name.to_uppercase(), lifetime == Lifetime::Temporary)
}

impl UserFunctions {
    /// A temporary function hides a permanent one.
    pub fn get(&self, name: &str) -> Option<&Arc<UserFunction>> {
        [Lifetime::Temporary, Lifetime::Permanent].into_iter().find_map(|lifetime| self.0.get(&key(name, lifetime)))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|function| function.name.as_str())
    }

    pub fn remove(&mut self, name: &Name, lifetime: Lifetime, if_exists: bool) -> Result<()> {
        if self.0.remove(&key(&name.text, lifetime)).is_some() || if_exists {
            return Ok(());
        }
        if self.get(&name.text).is_none() {
            return Err(name.unknown("user function", self.names()));
        }
        let (which, word) =
            if lifetime == Lifetime::Temporary { ("permanent", "") } else { ("temporary", "TEMPORARY ") };
        let error = Diagnostic::new(format!("`{}` is a {which} function", name.text)).at(name.span);
        Err(error.help(format!("use DROP {word}FUNCTION")))
    }
}

impl Session {
    pub(super) fn create_function(&mut self, creation: Creation, declared: CreateFunction) -> Result<()> {
        let CreateFunction { name, parameters, returns, body, replaces } = declared;
        let taken = |what: &str| Diagnostic::new(format!("the {what} `{}` already exists", name.text)).at(name.span);
        if functions::exists(&name.text) || build::is_aggregate(&name.text) {
            return Err(taken("built-in function").help("use that one, or choose another name"));
        }
        let key = key(&name.text, creation.lifetime);
        match self.functions.0.contains_key(&key) {
            true if creation.if_not_exists => return Ok(()),
            true if !replaces => {
                return Err(taken("function").help("use IF NOT EXISTS or OR REPLACE, or DROP it first"));
            }
            _ => {}
        }
        check_distinct(parameters.iter().map(|(name, _)| name), "parameter")?;
        let parameters: Vec<_> =
            parameters.into_iter().map(|(name, ty)| Field::new(name.text, ty.with_nullable(true))).collect();
        let columns: Vec<_> = parameters.iter().cloned().map(Column::plain).collect();
        let bound = self.scalars(&columns).scalar(&body, "a function")?;
        let function = match returns {
            Some(ty) => build::cast(bound, ty.kind),
            None => Ok(bound),
        }
        .and_then(|bound| UserFunction::new(name.text, parameters, bound))
        .map_err(|error| Diagnostic::from(error).at(place(&body)))?;
        self.functions.0.insert(key, Arc::new(function));
        Ok(())
    }
}
