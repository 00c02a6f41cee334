use fuseline_expr::{TypeKind, Value};

use crate::format::testing::{Case, pick};
use crate::testing::{self, array, row};

fn pairs(options: &[(&str, &str)]) -> Case {
    Case::new("csv", &[("id", TypeKind::Int), ("s", TypeKind::STRING)], options)
}

fn texts(options: &[(&str, &str)]) -> Case {
    Case::new("csv", &[("a", TypeKind::STRING), ("b", TypeKind::STRING)], options)
}

#[test]
fn quotes_matter_only_at_the_start_of_a_field() {
    let input = "1,\"a,b\"\n2,\"say \"\"hi\"\"\" \r\n3,\"two\nlines\"\n 4 , \"c\"\n5,5\" nail,\n";
    pairs(&[]).check(input, &["1|a,b", "2|say \"hi\"", "3|two\nlines", "4| \"c\"", "5|5\" nail"]);
}

#[test]
fn options_change_the_dialect() {
    let marks = [("csv.field-delimiter", "§"), ("csv.quote-character", "~"), ("csv.escape-character", "^")];
    pairs(&marks).check("1§~a§b~\n2§c^§d^n¢", &["1|a§b", "2|c§d\n¢"]);
    pairs(&[("csv.field-delimiter", "\\t"), ("csv.disable-quote-character", "true")]).check("1\t\"a", &["1|\"a"]);
    pairs(&[("csv.allow-comments", "true"), ("csv.ignore-first-line", "true")]).check("#\"\n\nid,s\n1,a", &["1|a"]);
    pairs(&[("csv.trim-spaces", "true")]).check("1,  a b \n2, \" c\"", &["1|a b", "2| c"]);
    pairs(&[("csv.null-literal", "-1")]).check("-1,\"-1\"\n1,", &["NULL|NULL", "1|"]);
    pairs(&[("csv.empty-string-as-null", "true")]).check(",", &["NULL|NULL"]);
    pairs(&[("csv.ignore-trailing-unmappable", "true")]).check("1,a,b,c", &["1|a"]);
    pairs(&[("csv.fail-on-missing-columns", "false")]).check("1", &["1|NULL"]);
}

#[test]
fn a_bad_row_gets_its_place_and_a_remedy() {
    let case = pairs(&[]);
    case.check_fault(
        "1,\"a\nb\"\nNA,c",
        &["line 3: column `id`: cannot read 'NA' as INT", "'csv.null-literal' = 'NA'"],
    );
    case.check_fault("id,s\n1,a\n", &["line 1", "'csv.ignore-first-line' = 'true'"]);
    case.check_fault("1\ta\n", &["has 1 field, but the table has 2 columns", "'csv.field-delimiter' = '\\t'"]);
    case.check_fault("1,a\n2,b,c\n", &["line 2", "has 3 fields", "csv.ignore-parse-errors"]);
    case.check_fault("1,a\n2,\"b\"c\n", &["line 2: text follows a closing quote"]);
    case.check_fault("1,a\n2,\"b\n3,c\n", &["line 2: a quoted field is never closed"]);
}

#[test]
fn what_is_ignored_is_counted() {
    let skipped =
        pairs(&[("csv.ignore-parse-errors", "true")]).check("1,a\nten,b\n3\n4,d,e\n", &["1|a", "NULL|b", "3|NULL"]);
    assert_eq!((skipped.rows, skipped.fields), (1, 2));
    assert_eq!(skipped.first.unwrap(), "input, line 2: column `id`: cannot read 'ten' as INT");
}

#[test]
fn rows_are_written_as_flink_writes_them() {
    let columns = [
        ("s", TypeKind::STRING),
        ("d", TypeKind::Decimal { precision: 6, scale: 2 }),
        ("t", TypeKind::TimestampLtz(3)),
        ("a", array(TypeKind::Int)),
        ("r", row(&[("b", TypeKind::Boolean), ("s", TypeKind::STRING)])),
    ];
    Case::new("csv", &columns, &[("csv.null-literal", "NA")])
        .check_round_trip("\"tea cup\",1E+2,\"2024-01-02 03:04:00.5Z\",1;NA,true;x\n\"\"\"\",24.5,NA,,NA\n");
}

const PIECES: [&str; 12] = ["\"", "\"", ",", ",", "\n", "\n", "\r\n", " ", "é", "x", "\\", "sixteen bytes..."];

fn noise(random: &mut fastrand::Rng, pieces: usize) -> String {
    (0..random.usize(..pieces)).map(|_| pick(random, &PIECES)).collect()
}

#[test]
fn any_text_is_read_back_as_it_was_written() {
    let mut random = fastrand::Rng::with_seed(3);
    let escape = ("csv.escape-character", "\\");
    let dialects = [
        vec![],
        vec![escape],
        vec![escape, ("csv.disable-quote-character", "true")],
        vec![("csv.field-delimiter", "é")],
    ];
    for case in dialects.map(|options| texts(&options)) {
        let rows: Vec<_> = (0..200).map(|_| [noise(&mut random, 6), noise(&mut random, 6)]).collect();
        let values: Vec<_> = rows.iter().map(|row| row.clone().map(Value::Text).to_vec()).collect();
        let written = case.write(&testing::chunk(&case.source.table, &values));
        assert_eq!(case.read(written).unwrap().0, rows.iter().map(|row| row.join("|")).collect::<Vec<_>>());
    }
}

/// Reads a character at a time. Gives where each record ends, and its fields unless it is malformed.
fn reference(text: &str) -> Option<Vec<(usize, Option<Vec<String>>)>> {
    enum State {
        Start,
        Plain,
        Quoted,
        Closed,
        Malformed,
    }
    let (mut records, mut fields, mut field, mut state) = (Vec::new(), Vec::new(), String::new(), State::Start);
    let mut characters = text.char_indices().peekable();
    while let Some((at, character)) = characters.next() {
        match (&state, character) {
            (State::Quoted, '"') if characters.next_if(|(_, next)| *next == '"').is_none() => state = State::Closed,
            (State::Quoted, _) => field.push(character),
            (_, '\n') => {
                fields.push(std::mem::take(&mut field));
                records
                    .push((at + 1, Some(std::mem::take(&mut fields)).filter(|_| !matches!(state, State::Malformed))));
                state = State::Start;
            }
            (State::Malformed, _) | (_, '\r') | (State::Closed, ' ') => {}
            (_, ',') => {
                fields.push(std::mem::take(&mut field));
                state = State::Start;
            }
            (State::Closed, _) => state = State::Malformed,
            (State::Start, '"') => state = State::Quoted,
            _ => {
                field.push(character);
                state = State::Plain;
            }
        }
    }
    matches!(state, State::Start).then_some(records)
}

#[test]
fn noise_is_read_as_a_plain_parser_reads_it() {
    let mut random = fastrand::Rng::with_seed(4);
    let case = texts(&[("csv.ignore-parse-errors", "true"), ("csv.allow-trailing-comma", "false")]);
    for _ in 0..1_000 {
        let text = noise(&mut random, 30) + "\n";
        let expected = reference(&text).map(|records| {
            let starts = std::iter::once(0).chain(records.iter().map(|(end, _)| *end));
            let filled = records.iter().zip(starts).filter(|((end, _), start)| !text[*start..*end].trim().is_empty());
            let row = |fields: &Vec<String>| match &fields[..] {
                [a] => Some(format!("{a}|NULL")),
                [a, b] => Some(format!("{a}|{b}")),
                _ => None,
            };
            filled.filter_map(|((_, fields), _)| row(fields.as_ref()?)).collect::<Vec<_>>()
        });
        assert_eq!(case.read(&text).ok().map(|(rows, _)| rows), expected, "{text:?}");
    }
}

#[test]
fn a_cut_is_always_at_the_start_of_a_record() {
    let (mut random, case, mut cuts) = (fastrand::Rng::with_seed(5), texts(&[]), 0);
    for _ in 0..1_000 {
        let text = noise(&mut random, 40) + "\n";
        let Some(records) = reference(&text) else { continue };
        for (at, _) in text.match_indices('\n') {
            let Some(start) = case.format.record_start(&text.as_bytes()[at..], true) else { continue };
            assert!(records.iter().any(|(end, _)| *end == at + start), "{text:?} from {at}");
            cuts += 1;
        }
    }
    assert!(cuts > 1_000, "{cuts}");
}
