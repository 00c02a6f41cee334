//! The stored form, on real files.

mod chains;
mod fates;
mod folders;
mod pinned;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::TypeKind;
use tempfile::TempDir;

use super::*;
use crate::{Extent, KeyTable, Snapshot, StateTable};

const KEY_GROUPS: u32 = 16;

type Rows = BTreeMap<String, i64>;

fn scratch() -> (TempDir, Storage) {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
    (folder, storage)
}

/// The simplest operator: a number for each key.
struct Numbers {
    keys: KeyTable,
    values: Vec<i64>,
    writer: StateWriter,
}

impl Numbers {
    fn new(subtask: u32, parallelism: u32) -> Self {
        let writer = StateWriter::new("numbers", subtask, KEY_GROUPS, parallelism);
        Self { keys: KeyTable::new(&[TypeKind::STRING.nullable()]), values: Vec::new(), writer }
    }

    /// `None` removes the keys.
    fn set(&mut self, keys: impl IntoIterator<Item = impl AsRef<str>>, value: Option<i64>) {
        let (column, mut ids) = (text(keys), Vec::new());
        self.keys.intern(std::slice::from_ref(&column), column.len(), None, &mut ids).unwrap();
        self.values.resize(self.keys.id_limit(), 0);
        for id in ids {
            match value {
                Some(value) => self.values[id as usize] = value,
                None => self.keys.remove(id),
            }
        }
    }

    fn snapshot(&mut self, wanted: Extent) -> Snapshot {
        let values = |ids: &[u32]| numbers(ids.iter().map(|id| self.values[*id as usize]));
        self.keys.snapshot("numbers", wanted, 1, &|ids| Ok(vec![("n".into(), values(ids))])).unwrap()
    }

    fn checkpoint(&mut self, data: &Storage, checkpoint: u64) -> OperatorState {
        let snapshot = self.snapshot(self.writer.wanted(data.location()));
        self.writer.write(data, checkpoint, snapshot).unwrap()
    }
}

fn text(keys: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(keys))
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn restore(data: &Storage, states: &[OperatorState], subtask: u32, parallelism: u32) -> Rows {
    let mut rows = Rows::new();
    for table in read_state(data, states, subtask, KEY_GROUPS, parallelism).unwrap() {
        table.check_keys(&[DataType::Utf8View]).unwrap();
        let values = table.required("n", &DataType::Int64).unwrap().as_primitive::<Int64Type>().values();
        for (key, value) in table.keys[0].as_string_view().iter().zip(values) {
            assert_eq!(rows.insert(key.unwrap().into(), *value), None, "{key:?} is restored twice");
        }
    }
    rows
}

fn manifest(checkpoint: u64, state: OperatorState) -> Manifest {
    let spec = StateSpec { uid: state.uid.clone(), ..StateSpec::default() };
    Manifest {
        kind: ManifestKind::Checkpoint,
        checkpoint,
        job_id: "0123".into(),
        job_name: "job".into(),
        created_ms: checkpoint as i64,
        max_parallelism: KEY_GROUPS,
        operators: vec![SavedOperator { spec, finished: false, states: vec![state], splits: Vec::new() }],
        commits: Vec::new(),
        recovery: Vec::new(),
    }
}
