//! What Flink SQL has and Fuseline lacks, each with the nearest thing that works.

use fuseline_plan::{Diagnostic, Span};

pub fn unsupported(what: &str, instead: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} is not supported")).help(instead)
}

#[derive(Clone, Copy)]
pub enum Missing<'a> {
    Lateral,
    /// Syntax of another dialect, which sqlparser lets through.
    Foreign(&'a str),
}

impl Missing<'_> {
    pub fn at(self, span: Span) -> Diagnostic {
        Diagnostic::from(self).at(span)
    }
}

impl From<Missing<'_>> for Diagnostic {
    fn from(missing: Missing) -> Self {
        match missing {
            Missing::Lateral => {
                unsupported("a table function after LATERAL", "expand an array or a map with CROSS JOIN UNNEST(...)")
            }
            Missing::Foreign(what) => Self::new(format!("{what} is not part of Flink SQL")).help("remove it"),
        }
    }
}

/// The refusal for a function of Flink's that a spelling hint would mislead about. `name` is in upper case.
pub fn missing_function(name: &str) -> Option<Diagnostic> {
    Some(match name {
        "PARSE_JSON" | "TRY_PARSE_JSON" => unsupported(name, "keep the JSON as a STRING, and read it with JSON_VALUE"),
        "OBJECT_OF" | "OBJECT_UPDATE" => unsupported(name, "make a ROW, and name its fields with CAST"),
        "SOURCE_WATERMARK" => unsupported(name, "declare the delay with WATERMARK FOR ts AS ts - INTERVAL '5' SECOND"),
        _ if name.starts_with("BITMAP_") => unsupported(name, "use COUNT(DISTINCT x), or arrays and ARRAY_UNION"),
        _ => return None,
    })
}

/// Refuses the first of these clauses, all of other dialects, that is present.
pub fn refuse_foreign(clauses: &[(bool, &str)], span: Span) -> Result<(), Diagnostic> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, what)| Err(Missing::Foreign(what).at(span)))
}
