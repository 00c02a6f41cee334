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
        let rows = |earlier: &str, options: &[&str]| {
            let mut command = fuseline(&["run", script.to_str().unwrap()]);
            let printed = finish(command.args(options).current_dir(script.parent().unwrap()), "").output();
            surviving(&format!("{earlier}{printed}"))
        };
        // What came out before the savepoint is in this file, or is marked as such by the script.
        let earlier = std::fs::read_to_string(script.with_file_name("before.txt")).unwrap_or_default();
        let mut expected = rows("", &["-p1"]);
        expected.retain(|row| !row.contains("before"));
        for parallelism in ["-p1", "-p3"] {
            assert_eq!(rows(&earlier, &[parallelism, "-s", "savepoint"]), expected, "{}", script.display());
        }
    }
}
