//! Reads the text files that the command line names.

use std::io::Read;
use std::path::Path;

use fuseline_frontend::Language;
use fuseline_plan::Diagnostic;

use crate::cli::{Lang, ScriptArgs};
use crate::stop::Stop;

const MOST_BYTES: u64 = 16 << 20;

pub struct ScriptText {
    /// What diagnostics call it.
    pub name: String,
    pub text: String,
    pub language: Language,
}

impl ScriptText {
    pub fn read(ScriptArgs { file, lang }: &ScriptArgs) -> Result<Self, Stop> {
        let language = match lang {
            Some(Lang::Flow) => Language::Flow,
            None if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("flow")) => Language::Flow,
            _ => Language::Sql,
        };
        if file == Path::new("-") {
            let name = "<stdin>";
            return Ok(Self { text: decode(name, Ok(std::io::stdin().lock()))?, name: name.into(), language });
        }
        Ok(Self { name: file.display().to_string(), text: read_text(file)?, language })
    }
}

pub fn read_text(path: &Path) -> Result<String, Stop> {
    decode(&path.display().to_string(), std::fs::File::open(path))
}

/// Takes UTF-8, or whatever a byte-order mark announces.
fn decode(name: &str, input: std::io::Result<impl Read>) -> Result<String, Stop> {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Stop::failed(format!("cannot read {name}: {error}")))? as u64 > MOST_BYTES {
        let message = format!("{name} is larger than the limit of {} MiB", MOST_BYTES >> 20);
        return Err(Diagnostic::new(message)
            .help("keep data in a file of its own, and declare a table over it")
            .into());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        return Err(Diagnostic::new(format!("{name}, line {line}: the text is not UTF-8"))
            .help("save the file as UTF-8")
            .into());
    }
    Ok(text.into_owned())
}
