//! The open state of a windowed aggregate, in panes.
//!
//! A pane holds the rows that have yet to count in the same run of windows: one slice of time, less
//! the windows that are closed to those rows. Each is a scope of the key table, and lists its groups.

use std::collections::BTreeMap;

use fuseline_state::heap_bytes;

use super::grid::Windows;

/// About what a pane costs in the tree and in its list's allocation.
const PANE_BYTES: usize = 64;

#[derive(Default)]
pub struct Panes {
    /// The scope of each pane.
    open: BTreeMap<Windows, u32>,
    /// The groups of each scope.
    members: Vec<Vec<u32>>,
    free_scopes: Vec<u32>,
    /// Whether each group is in its scope's list.
    listed: Vec<bool>,
}

impl Panes {
    /// The end of the earliest window that has rows.
    pub fn next_end(&self) -> Option<i64> {
        self.open.keys().next().map(|windows| windows.first)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Windows, &[u32])> {
        self.open.iter().map(|(windows, scope)| (*windows, self.members(*scope)))
    }

    /// The windows of each scope; none for one that is free.
    pub fn windows_by_scope(&self) -> Vec<Windows> {
        let mut by_scope = vec![Windows { first: 1, last: 0 }; self.members.len()];
        self.open.iter().for_each(|(windows, scope)| by_scope[*scope as usize] = *windows);
        by_scope
    }

    pub fn members(&self, scope: u32) -> &[u32] {
        &self.members[scope as usize]
    }

    /// The scope of a pane, which is opened if it is new.
    pub fn scope_of(&mut self, windows: Windows) -> u32 {
        self.open.get(&windows).copied().unwrap_or_else(|| {
            let scope = self.new_scope();
            self.reopen(windows, scope)
        })
    }

    /// A scope that belongs to no pane.
    pub fn new_scope(&mut self) -> u32 {
        self.free_scopes.pop().unwrap_or_else(|| {
            self.members.push(Vec::new());
            self.members.len() as u32 - 1
        })
    }

    /// Makes `scope` a pane, unless those windows have one. Gives the scope that they now have.
    pub fn reopen(&mut self, windows: Windows, scope: u32) -> u32 {
        *self.open.entry(windows).or_insert(scope)
    }

    /// Makes `scope` the pane of these windows, and gives the scope that was.
    pub fn replace(&mut self, windows: Windows, scope: u32) -> Option<u32> {
        self.open.insert(windows, scope)
    }

    /// Takes out the panes that count in the earliest window, if that ends at `end`.
    pub fn take(&mut self, end: i64) -> Vec<(Windows, u32)> {
        let next = || self.open.first_entry().filter(|pane| pane.key().first == end).map(|pane| pane.remove_entry());
        std::iter::from_fn(next).collect()
    }

    #[inline]
    pub fn list(&mut self, scope: u32, group: u32) {
        if group as usize >= self.listed.len() {
            self.listed.resize(group as usize + 1, false);
        }
        if !std::mem::replace(&mut self.listed[group as usize], true) {
            self.members[scope as usize].push(group);
        }
    }

    /// Frees a scope that is no pane, and gives its groups, which the caller must remove.
    pub fn release(&mut self, scope: u32) -> Vec<u32> {
        let groups = std::mem::take(&mut self.members[scope as usize]);
        groups.iter().for_each(|group| self.listed[*group as usize] = false);
        self.free_scopes.push(scope);
        groups
    }

    pub fn bytes(&self) -> usize {
        self.open.len() * PANE_BYTES + heap_bytes(&self.members) + heap_bytes(&self.listed) * (1 + size_of::<u32>())
    }
}
