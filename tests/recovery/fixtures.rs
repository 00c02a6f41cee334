//! A savepoint of each format version, which every later build must restore.
//!
//! Each folder under `tests/savepoints` has a script and a savepoint from the middle of its input.
//! Never make one anew: add a folder, as `docs/checkpoints.md` describes.

use super::surviving;
use crate::support::{files_under, finish, fuseline, repository};

#[test]
fn savepoints_of_earlier_builds_are_restored() {
    let mut scripts = files_under(&repository().join("tests/savepoints"));
    scripts.retain(|file| file.file_stem().is_some_and(|stem| stem == "job"));
    assert!(!scripts.is_empty());
    for script in scripts {
        let rows = |options: &[&str]| {
            let mut command = fuseline(&["run", script.to_str().unwrap()]);
            surviving(&finish(command.args(options).current_dir(script.parent().unwrap()), "").output())
        };
        // The rows that came out before the savepoint are marked as such by the script.
        let mut expected = rows(&["-p1"]);
        expected.retain(|row| !row.contains("before"));
        for parallelism in ["-p1", "-p3"] {
            assert_eq!(rows(&[parallelism, "-s", "savepoint"]), expected, "{}", script.display());
        }
    }
}
