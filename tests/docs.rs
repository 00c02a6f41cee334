//! Runs the examples of the SQL reference.

use crate::support::{files_under, repository, run};

#[test]
fn every_sql_example_runs_in_the_order_of_its_page() {
    for page in files_under(&repository().join("docs/sql")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let examples: Vec<&str> =
            text.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
        assert!(!examples.is_empty(), "{} has no example", page.display());
        let finished = run(&["-p2"], &examples.join(";\n"));
        assert_eq!(finished.status, Some(0), "{}: {}", page.display(), finished.stderr);
    }
}
