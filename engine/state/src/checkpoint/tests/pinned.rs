//! Files that version 1 wrote. Every build must read them, so they are never written again.

use super::*;

#[test]
fn a_savepoint_of_version_1_is_read() {
    let (data, manifest) = Manifest::find(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/version-1")).unwrap();
    let expected = [("changed", 2), ("kept, with a key too long for a view", 1), ("new", 2)];
    let restored = restore(&data, &manifest.operator("numbers").unwrap().states, 0, 1);
    assert_eq!(restored, expected.map(|(key, value)| (key.into(), value)).into());
    assert_eq!((manifest.kind, manifest.checkpoint, manifest.files().count()), (ManifestKind::Savepoint, 2, 2));
    assert_eq!(manifest.specs()[0].parts[0].ty, "bigint");
}
