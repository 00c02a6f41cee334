//! Keys, key groups, keyed tables, memory budgets and the logical form of state.

mod budget;
mod decode;
mod encode;
mod key_group;
mod key_table;
mod row_store;
mod table;
#[cfg(test)]
mod tests;

pub use budget::{MemoryBudget, Reservation, heap_bytes};
pub use decode::decode_keys;
pub use encode::EncodedKeys;
pub use key_group::{key_groups, owner_of};
pub use key_table::KeyTable;
pub use row_store::RowStore;
pub use table::StateTable;
