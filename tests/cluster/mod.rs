//! Standing clusters of real processes.

mod clients;
#[cfg(target_os = "linux")]
mod exchange;
mod faults;
mod graphs;
pub mod harness;
mod rest;
mod safety;
mod slots;
