//! The time to live of the partitions of an operator whose results update. A partition expires as a whole.

use fuseline_expr::Result;
use fuseline_state::{Expiry, Extent, KeyTable, Snapshot, StateTable, ValuesOf};

use super::store::Store;

const TABLE: &str = "partitions";

/// Frees those of the partitions that have no row.
pub fn free_empty(partitions: &[u32], store: &Store, keys: &mut KeyTable, expiry: &mut Expiry) {
    for &partition in partitions.iter().filter(|partition| store.len(**partition) == 0) {
        keys.remove(partition);
        expiry.forget(partition);
    }
}

/// The rows and, if there is a time to live, when each partition was last written.
pub fn snapshot(
    store: &mut Store,
    keys: &mut KeyTable,
    expiry: &Expiry,
    wanted: Extent,
    beside: ValuesOf,
) -> Result<Snapshot> {
    if !expiry.is_on() {
        return store.snapshot(wanted, beside);
    }
    let mut snapshot = store.snapshot(keys.extent(wanted), beside)?;
    let times =
        keys.snapshot(TABLE, snapshot.extent, keys.types().len(), &|ids| Ok(expiry.column(ids).into_iter().collect()))?;
    snapshot.tables.extend(times.tables);
    snapshot.live_rows += times.live_rows;
    Ok(snapshot)
}

/// Follows the restore of the rows.
pub fn restore(tables: &[StateTable], keys: &mut KeyTable, expiry: &mut Expiry) -> Result<()> {
    if !expiry.is_on() {
        return Ok(());
    }
    let mut partitions = keys.ids();
    expiry.touch(&partitions);
    tables.iter().filter(|table| table.name == TABLE).try_for_each(|table| {
        table.check_keys(keys.types())?;
        keys.intern(&table.keys, table.rows, None, &mut partitions)?;
        expiry.restore(table, &partitions)
    })
}
