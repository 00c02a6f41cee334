//! The manual's page on functions, made from the registry.

use super::FAMILIES;
use super::java_regex::MAX_BACKTRACKS;
use super::json::{MAX_DEPTH, MAX_VISITS};
use super::lists::MAX_BATCH_ITEMS;
use super::output::{MAX_BATCH_BYTES, MAX_TEXT_BYTES};

const INTRODUCTION: &str = "\
# Functions

These work in SQL and in flow scripts, in any letter case. A function gives NULL if an argument is NULL, unless its
line says otherwise. Positions count characters from 1. Parameters in brackets are optional.

See also [JSON paths and clauses](sql/json.md) and [your own functions](sql/create-function.md).

This page is generated. To refresh it, run `UPDATE_EXPECT=1 cargo test -p fuseline-expr reference`.
";

const AGGREGATES: &str = "
## Aggregates

These skip NULLs, and give NULL if there are no values. [Aggregates](sql/aggregates.md) has the rules and examples.

| Function | Gives |
| --- | --- |
";

const PATTERNS: &str = "
## Patterns

Regular expressions have Java's syntax, with look-around and back-references. A bad one is refused if it is written in
the script; if it comes from a row, `REGEXP` gives FALSE and the other `REGEXP_` functions NULL.

Date patterns have Java's letters. Repeat a letter to pad a number or to get a name, and put other letters in quotes.

| Letters | Field | Letters | Field |
| --- | --- | --- | --- |
| `yyyy`, `yy` | year | `HH`, `kk` | hour, 0 to 23 or 1 to 24 |
| `Q` | quarter | `hh`, `KK`, `a` | hour, 1 to 12 or 0 to 11; AM or PM |
| `MM`, `MMM`, `MMMM` | month | `mm` | minute |
| `ww`, `YYYY` | week from Sunday, and its year | `ss` | second |
| `dd`, `DDD` | day of the month or year | `SSS` | fraction of a second |
| `EEE`, `EEEE`, `e` | day of the week | `XXX`, `xx`, `Z` | offset from UTC |
";

/// Each function's example in SQL, with its result as text.
pub fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    FAMILIES
        .iter()
        .flat_map(|(_, functions)| functions)
        .map(|function| function.example)
        .filter(|(call, _)| !call.is_empty())
}

/// What the page says of one scalar or aggregate function, as plain text.
pub fn help(name: &str) -> Option<String> {
    let Some(function) = super::find(name) else {
        let mut aggregates = crate::build::aggregate_names().zip(crate::build::AGGREGATES);
        let (_, (usage, _, summary)) = aggregates.find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        return Some(format!("{usage}\n  An aggregate. {summary}"));
    };
    let mut text = format!("{}\n  {}", function.usage, function.summary);
    if !function.aliases.is_empty() {
        text += &format!("\n  Also named {}.", function.aliases.join(", "));
    }
    let (call, result) = function.example;
    if !call.is_empty() {
        text += &format!("\n  {call} gives {}", if result.is_empty() { "''" } else { result });
    }
    Some(text)
}

/// The page in Markdown.
pub fn reference() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (heading, functions) in FAMILIES.iter() {
        page += &format!("\n## {heading}\n\n| Function | Gives | Example | Result |\n| --- | --- | --- | --- |\n");
        for function in functions {
            let names: Vec<_> =
                [function.usage].iter().chain(function.aliases).map(|name| format!("`{name}`")).collect();
            let (call, result) = function.example;
            let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
            let cells = [names.join(", "), function.summary.to_owned(), code(call), code(result)];
            page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page += AGGREGATES;
    page.extend(crate::build::AGGREGATES.iter().map(|(usage, _, summary)| format!("| `{usage}` | {summary} |\n")));
    let limits = format!(
        "\n## Limits\n\nA job that passes one of these fails and says which.\n\n| What | At most |\n| --- | --- |\n\
         | A string made by repeating, padding, replacing, joining or formatting | {} MiB |\n\
         | The text that one call makes from one batch | {} GiB |\n\
         | The items that one call puts into the arrays or maps of one batch | {MAX_BATCH_ITEMS} |\n\
         | The values that a JSON path looks at in one document | {MAX_VISITS} |\n\
         | The nesting of JSON text; a deeper one counts as not JSON, and fails nothing | {MAX_DEPTH} |\n\
         | Backtracking steps of a regular expression on one string | {MAX_BACKTRACKS} |\n",
        MAX_TEXT_BYTES >> 20,
        MAX_BATCH_BYTES >> 30,
    );
    page + PATTERNS + &limits
}
