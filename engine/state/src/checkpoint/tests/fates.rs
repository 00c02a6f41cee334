use super::*;

fn spec(uid: &str, role: StateRole, parts: &[&str]) -> StateSpec {
    let part =
        |id: &&str| StatePart { id: id.to_string(), description: id.to_string(), ty: "int".into(), never_empty: false };
    StateSpec {
        uid: uid.into(),
        description: uid.into(),
        role,
        parts: parts.iter().map(part).collect(),
        ..StateSpec::default()
    }
}

fn source(uid: &str, sink: &str) -> StateSpec {
    StateSpec { sinks: vec![sink.into()], ..spec(uid, StateRole::Progress, &[]) }
}

fn calls(parts: &[&str]) -> StateSpec {
    spec("agg", StateRole::Calls, parts)
}

/// A fate that needs the flag is shown with a `!`.
fn check(saved: &[StateSpec], wanted: &[StateSpec], expected: &str) {
    let show =
        |it: StateFate| format!("{} {}{}", it.fate, it.part.unwrap_or(it.uid), if it.needs_flag { "!" } else { "" });
    assert_eq!(compare(saved, wanted).into_iter().map(show).collect::<Vec<_>>().join(", "), expected);
}

#[test]
fn state_is_kept_new_or_dropped_by_operator_and_by_call() {
    check(&[calls(&["a", "b"])], &[calls(&["c", "a"])], "kept agg, new c!, kept a, dropped b!");
    check(&[source("t", "x")], &[source("u", "x"), calls(&["a"])], "new u, new agg!, dropped t!");
    let rows = |columns| [spec("rows", StateRole::Rows, columns)];
    check(&rows(&["a", "b"]), &rows(&["b"]), "kept rows");
    check(&rows(&["a"]), &rows(&["a", "b"]), "new rows!");
}

#[test]
fn what_would_give_wrong_answers_is_refused() {
    let of_changes = |parts| StateSpec { retracted_by: vec!["t".into()], ..calls(parts) };
    check(&[of_changes(&["a"])], &[of_changes(&["a", "b"])], "kept agg, kept a, refused b!");
    check(&[source("t", "x")], &[source("t", "x"), of_changes(&[])], "kept t, refused agg!");
    check(&[], &[source("t", "x"), of_changes(&[])], "new t, new agg!");
    check(&[calls(&[])], &[StateSpec { shape: "other keys".into(), ..calls(&[]) }], "refused agg!");
    let mut not_null = calls(&["a"]);
    not_null.parts[0].never_empty = true;
    check(&[calls(&[])], &[not_null], "kept agg, refused a!");
}

#[test]
fn twins_must_keep_their_order() {
    let (one, both) = ([source("s-1", "x")], [source("s-1", "x"), source("s-1-2", "y")]);
    check(&one, &both, "kept s-1, new s-1-2");
    check(&one, &[source("s-1", "y")], "kept s-1");
    check(&one, &[source("s-1", "y"), source("s-1-2", "x")], "refused s-1!, new s-1-2");
    check(&both, &[source("s-1", "y")], "refused s-1!, dropped s-1-2!");
}
