//! What the command prints. Names come from files, so none of it may be taken for a command.

use std::io::{self, ErrorKind, Write};

use crate::{Failure, Result};

/// Like `print!`, which would panic if the output were closed.
pub fn print(text: &str) -> Result {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    let mut output = io::stdout().lock();
    let written = output.write_all(lines.join("\n").as_bytes()).and_then(|()| output.flush());
    written.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::NoReader,
        _ => format!("cannot write the output: {error}").into(),
    })
}

/// Prints an error as one line. If that fails, there is nowhere to say so.
pub fn report(message: &str) {
    let _ = writeln!(io::stderr(), "error: {}", printable(message));
}

/// Spells out the characters that a terminal would obey, that XML would refuse, or that break or
/// reorder a line.
pub fn printable(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                spelled.extend(c.escape_default());
            }
            _ if c.is_control() => spelled.extend(c.escape_default()),
            _ => spelled.push(c),
        }
    }
    spelled
}
