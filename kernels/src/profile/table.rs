//! A profile as text.

use std::fmt;
use std::time::Duration;

use jounce_ir::Origin;

use super::{Profile, ProfileRow};

const HEADINGS: [&str; 10] =
    ["share", "time", "calls", "bytes", "GB/s", "ops", "Gop/s", "sizes", "step", "lines"];
/// So many columns hold numbers, and are aligned on the right.
const NUMBERS: usize = 7;
/// A longer list of ops is cut short.
const MAX_OPS: usize = 44;

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.rows.iter().map(|row| self.cells(row));
        let table: Vec<_> = [HEADINGS.map(String::from)].into_iter().chain(rows).collect();
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(|i| width(i).unwrap_or(0));
        for row in &table {
            let padded = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
                if column < NUMBERS { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            });
            writeln!(f, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        let rest = self.elapsed.saturating_sub(self.time());
        write!(f, "{} in steps, and {} outside them.", duration(self.time()), duration(rest))?;
        if self.rows.iter().flat_map(|row| &row.origins).any(|origin| origin.derivative) {
            write!(f, " A ' marks the derivative of a line.")?;
        }
        Ok(())
    }
}

impl Profile {
    fn cells(&self, row: &ProfileRow) -> [String; HEADINGS.len()] {
        let rate = |rate: f64| if rate == 0.0 { "-".into() } else { format!("{rate:.1}") };
        let amount = |count: u64, units| if count == 0 { "-".into() } else { scaled(count, units) };
        [
            format!("{:.1}%", 100.0 * self.share(row)),
            duration(row.time),
            row.calls.to_string(),
            amount(row.bytes, &[" B", " kB", " MB", " GB", " TB"]),
            rate(row.gigabytes_per_second()),
            amount(row.operations, &["", " k", " M", " G", " T"]),
            rate(row.gigaops_per_second()),
            row.sizes.clone(),
            shortened(&row.ops),
            lines(&row.origins),
        ]
    }
}

fn duration(time: Duration) -> String {
    scaled(time.as_nanos() as u64, &[" ns", " µs", " ms", " s"])
}

/// Three digits of a count, in units that are each a thousand of the one before.
fn scaled(count: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (count as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1e3, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

fn shortened(ops: &str) -> String {
    match ops.match_indices(", ").take_while(|&(at, _)| at + ", ..".len() <= MAX_OPS).last() {
        Some((at, _)) if ops.len() > MAX_OPS => format!("{}, ..", &ops[..at]),
        _ => ops.into(),
    }
}

/// Sorted origins as `a.rs:3-5,9,4' b.rs:7`.
fn lines(origins: &[Origin]) -> String {
    let follows = |a: &Origin, b: &Origin| {
        a.derivative == b.derivative && b.at.line().saturating_sub(a.at.line()) <= 1
    };
    let span = |run: &[Origin]| {
        let (first, last) = (run[0].at.line(), run[run.len() - 1].at.line());
        let mark = if run[0].derivative { "'" } else { "" };
        if first == last { format!("{first}{mark}") } else { format!("{first}{mark}-{last}{mark}") }
    };
    let file = |origins: &[Origin]| {
        let spans: Vec<_> = origins.chunk_by(follows).map(span).collect();
        format!("{}:{}", origins[0].at.file(), spans.join(","))
    };
    origins.chunk_by(|a, b| a.at.file() == b.at.file()).map(file).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn prints_aligned_columns_with_rates_and_lines() {
        let first = Origin::new("mul", Location::caller());
        let second = Origin::new("exp", Location::caller());
        let row = |ops: &str, origins, micros, bytes, operations| {
            let (time, sizes) = (Duration::from_micros(micros), "f32[1000]".into());
            ProfileRow { ops: ops.into(), sizes, origins, calls: 10, time, bytes, operations }
        };
        let long = "12 mul, 3 add, exp, reduce_sum, 2 div, select, tanh";
        let rows = vec![
            row(long, vec![first, second, second.differentiated()], 1500, 3_000_000, 999_600),
            row("copy", Vec::new(), 500, 80_000, 0),
        ];
        let (file, a, b) = (file!(), first.at.line(), second.at.line());
        let expected = format!(
            "\
share     time  calls    bytes  GB/s     ops  Gop/s  sizes      step                                       lines
75.0%  1.50 ms     10  3.00 MB   2.0  1.00 M    0.7  f32[1000]  12 mul, 3 add, exp, reduce_sum, 2 div, ..  {file}:{a}-{b},{b}'
25.0%   500 µs     10  80.0 kB   0.2       -      -  f32[1000]  copy
2.00 ms in steps, and 1.00 ms outside them. A ' marks the derivative of a line."
        );
        assert_eq!(Profile { rows, elapsed: Duration::from_millis(3) }.to_string(), expected);
    }
}
