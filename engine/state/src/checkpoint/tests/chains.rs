use fuseline_expr::FaultKind;

use super::*;
use crate::{key_groups, owner_of};

fn owner(key: &str, parallelism: u32) -> u32 {
    let mut groups = Vec::new();
    key_groups(&[text([key])], 1, KEY_GROUPS, &mut groups);
    owner_of(groups[0], KEY_GROUPS, parallelism)
}

#[test]
fn a_chain_of_deltas_restores_what_a_map_holds_at_any_parallelism() {
    for seed in 0..6 {
        let (mut random, (_folder, data)) = (fastrand::Rng::with_seed(seed), scratch());
        let saved_at = random.u32(1..4);
        let mut subtasks: Vec<_> = (0..saved_at).map(|subtask| Numbers::new(subtask, saved_at)).collect();
        let (mut model, mut longest) = (Rows::new(), 0);
        for checkpoint in 1..10 {
            for _ in 0..random.usize(..60) {
                let key = random.u8(..10).to_string().repeat(random.usize(..6) * 7);
                let value = (random.u8(..3) > 0).then(|| random.i64(..));
                subtasks[owner(&key, saved_at) as usize].set([&key], value);
                model.remove(&key);
                model.extend(value.map(|value| (key, value)));
            }
            let states: Vec<_> = subtasks.iter_mut().map(|subtask| subtask.checkpoint(&data, checkpoint)).collect();
            longest = longest.max(states[0].files.len());
            let parallelism = random.u32(1..6);
            for subtask in 0..parallelism {
                let owned = model.clone().into_iter().filter(|(key, _)| owner(key, parallelism) == subtask);
                assert_eq!(restore(&data, &states, subtask, parallelism), owned.collect(), "seed {seed}");
            }
        }
        assert!(longest > 2, "seed {seed} wrote no deltas");
    }
}

#[test]
fn a_delta_is_as_large_as_its_changes_until_most_rows_are_stale() {
    let ((_folder, data), mut numbers) = (scratch(), Numbers::new(0, 1));
    let keys = |count: u32| (0..count).map(|key| key.to_string());
    numbers.set(keys(50_000), Some(1));
    let base = numbers.checkpoint(&data, 1).bytes();
    assert_eq!(numbers.checkpoint(&data, 2).bytes_written_by(2), 0);
    numbers.set(keys(500), Some(2));
    assert!((base / 100..base / 90).contains(&numbers.checkpoint(&data, 3).bytes_written_by(3)));
    let files = [4, 5, 6].map(|checkpoint| {
        numbers.set(keys(30_000), Some(3));
        numbers.checkpoint(&data, checkpoint).files.len()
    });
    assert_eq!(files, [3, 4, 1]);
    assert_eq!(numbers.writer.wanted(data.location()), Extent::Changes);
    assert_eq!(numbers.writer.wanted(data.child("elsewhere").location()), Extent::Full);
}

#[test]
fn keys_that_come_and_go_between_snapshots_leave_nothing() {
    let mut numbers = Numbers::new(0, 1);
    numbers.set(["kept", "also kept", "removed"], Some(1));
    numbers.snapshot(Extent::Full);
    for key in (0..100).map(|key| key.to_string()).chain(["removed".into()]) {
        numbers.set([&key], Some(1));
        numbers.set([&key], None);
    }
    let tables = numbers.snapshot(Extent::Changes).tables;
    assert_eq!(tables.iter().map(|table| (table.removes, table.rows)).collect::<Vec<_>>(), [(true, 1)]);
    assert_eq!(numbers.keys.id_limit(), 4);
}

#[test]
fn a_failed_write_leaves_the_last_checkpoint_whole_and_the_next_is_full() {
    let ((folder, root), mut numbers) = (scratch(), Numbers::new(0, 1));
    let (data, path, aside) = (root.child("data"), folder.path().join("data"), folder.path().join("aside"));
    numbers.set(["a"], Some(1));
    let first = numbers.checkpoint(&data, 1);
    std::fs::rename(&path, &aside).unwrap();
    std::fs::write(&path, "not a folder").unwrap();
    for checkpoint in [2, 3] {
        numbers.set(["b"], Some(2));
        let delta = numbers.snapshot(Extent::Changes);
        assert_eq!(numbers.writer.write(&data, checkpoint, delta).unwrap_err().kind, FaultKind::Environment);
        if checkpoint == 2 {
            std::fs::remove_file(&path).unwrap();
            std::fs::rename(&aside, &path).unwrap();
        }
    }
    assert_eq!(restore(&data, &[first], 0, 1), Rows::from([("a".into(), 1)]));
    assert_eq!(restore(&data, &[numbers.checkpoint(&data, 4)], 0, 1), Rows::from([("a".into(), 1), ("b".into(), 2)]));
}

#[test]
fn a_subtask_reads_only_the_files_of_its_key_groups() {
    let (_folder, data) = scratch();
    let states = [0, 1].map(|subtask| {
        let mut numbers = Numbers::new(subtask, 2);
        numbers.set((0..20).map(|key| key.to_string()).filter(|key| owner(key, 2) == subtask), Some(1));
        numbers.checkpoint(&data, 1)
    });
    data.delete(&states[1].files[0].name).unwrap();
    assert!(!restore(&data, &states, 0, 2).is_empty());
    assert!(read_state(&data, &states, 1, KEY_GROUPS, 2).is_err());
}

#[test]
fn the_newest_unkeyed_table_goes_to_every_subtask() {
    let ((_folder, data), mut writer) = (scratch(), StateWriter::new("clock", 0, KEY_GROUPS, 2));
    let [_, state] = [(1, Extent::Full), (2, Extent::Changes)].map(|(checkpoint, extent)| {
        let tables = vec![StateTable::unkeyed("time", numbers([checkpoint]))];
        writer.write(&data, checkpoint as u64, Snapshot { tables, extent, live_rows: 0 }).unwrap()
    });
    let tables = read_state(&data, &[state], 1, KEY_GROUPS, 2).unwrap();
    assert_eq!(tables.into_iter().flat_map(|table| table.values).collect::<Vec<_>>(), [("time".into(), numbers([2]))]);
}

#[test]
fn a_file_holds_no_text_but_that_of_its_rows() {
    let ((_folder, data), mut writer) = (scratch(), StateWriter::new("text", 0, KEY_GROUPS, 1));
    let column = text((0..1_000).map(|row| format!("{row:01000}"))).slice(5, 1);
    let table = StateTable::keyed("t", 1, vec![column.clone()], 1, vec![("same".into(), column)]);
    assert!(writer.write(&data, 1, Snapshot::full(vec![table])).unwrap().bytes() < 2_000);
}
