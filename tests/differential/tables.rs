//! Random tables. Their values are few, so that NULLs, duplicates and matches are common.

use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Row;

pub struct Table {
    pub definition: String,
    /// What is left once all changes are applied.
    pub rows: Vec<Row>,
}

/// Most are changelogs. The others take the paths for rows that are never retracted.
pub fn random(rng: &mut Rng, number: usize, folder: &Path) -> Table {
    let (updates, mut rows, mut lines) = (rng.u8(..4) > 0, Vec::<Row>::new(), String::new());
    for _ in 0..rng.usize(..if updates { 20 } else { 9 }) {
        let removes = updates && rng.usize(..8) < rows.len();
        let before = removes.then(|| rows.swap_remove(rng.usize(..rows.len())));
        let after = (!removes || rng.bool()).then(|| match rng.choice(&rows) {
            Some(twin) if rng.u8(..4) == 0 => *twin,
            _ => [(); 3].map(|()| (rng.u8(..5) > 0).then(|| rng.i64(0..4))),
        });
        rows.extend(after);
        let op = match (before, after) {
            (None, _) => "c",
            (_, None) => "d",
            _ => "u",
        };
        let change = json!({"before": before.map(object), "after": after.map(object), "op": op});
        lines += &format!("{}\n", if updates { &change } else { &change["after"] });
    }
    let (path, format) = (folder.join(format!("t{number}.json")), if updates { "debezium-json" } else { "json" });
    std::fs::write(&path, lines).unwrap();
    let options = format!("'connector' = 'filesystem', 'path' = '{}', 'format' = '{format}'", path.display());
    Table { definition: format!("CREATE TABLE t{number} (a INT, b BIGINT, s STRING) WITH ({options});\n"), rows }
}

fn object([a, b, s]: Row) -> Value {
    json!({"a": a, "b": b, "s": s.map(|digit| format!("v{digit}"))})
}
