//! A picture as SVG.
//!
//! The boxes form one column, in the order in which they run. An arrow to the next box goes straight
//! down, and those to later ones share a track at the side. Unlike a general layout, this stays
//! quick and legible for a backward pass, in which hundreds of arrows span the whole graph.

use std::collections::BTreeMap;

use super::Picture;

/// Lengths are in pixels, for a monospaced font of 12.
const CHARACTER: f64 = 7.3;
const LINE: usize = 16;
const PADDING: usize = 8;
const GAP: usize = 22;
const TRACK: usize = 11;
/// The most characters in a line.
const COLUMNS: usize = 52;
/// Neighbouring tracks differ, so that the eye can follow one.
const INKS: [&str; 5] = ["#55606e", "#c2573f", "#2f8a7d", "#7b61c4", "#a58418"];

pub fn draw(picture: &Picture) -> String {
    let wrapped = |(i, line): (usize, &String)| wrap(line).into_iter().map(move |l| (i == 0, l));
    let texts: Vec<Vec<_>> = (picture.boxes.iter())
        .map(|(_, lines)| lines.iter().enumerate().flat_map(wrapped).collect())
        .collect();
    let caption = picture.caption.as_deref().map(wrap).unwrap_or_default();
    let lines = texts.iter().flatten().map(|line| &line.1).chain(&caption);
    let columns = lines.map(|line| line.chars().count()).max().unwrap_or(0);
    let width = (columns as f64 * CHARACTER) as usize + 4 * PADDING;
    let (middle, right) = (GAP + width / 2, GAP + width);

    let mut body = text(middle, GAP / 2, caption.iter().map(|line| (false, line)));
    let (mut spans, mut top) = (Vec::new(), GAP + caption.len() * LINE);
    for ((kind, _), lines) in picture.boxes.iter().zip(&texts) {
        let ([fill, border], height) = (kind.colours(), lines.len() * LINE + 2 * PADDING);
        body += &format!(
            "<rect x='{GAP}' y='{top}' width='{width}' height='{height}' rx='7' fill='{fill}' \
             stroke='{border}'/>\n"
        );
        body +=
            &text(middle, top + PADDING, lines.iter().map(|(is_title, line)| (*is_title, line)));
        spans.push((top, top + height));
        top += height + GAP;
    }

    let tracks = tracks(&picture.arrows);
    for &(from, to) in &picture.arrows {
        if to == from + 1 {
            let (start, end) = (spans[from].1, spans[to].0);
            body += &arrow(&format!("M{middle} {start}V{}", end - 6), INKS[0]);
            body += &format!("<path d='M{middle} {end}l-4-7h8z' fill='{}'/>\n", INKS[0]);
            continue;
        }
        // Arrows leave the lower part of a box and enter the upper.
        let (start, end) = (spans[from].1 - PADDING, spans[to].0 + PADDING + 2);
        let (x, ink) = (right + GAP + tracks[&from] * TRACK - 6, INKS[tracks[&from] % INKS.len()]);
        let path = format!("M{right} {start}H{x}q6 0 6 6V{}q0 6-6 6H{}", end - 6, right + 6);
        body += &arrow(&path, ink);
        body += &format!("<path d='M{right} {end}l7-4v8z' fill='{ink}'/>\n");
    }
    let width = right + GAP + tracks.values().max().map_or(0, |last| last * TRACK + GAP);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{top}' \
         viewBox='0 0 {width} {top}' font-family='Menlo, Consolas, DejaVu Sans Mono, monospace' \
         font-size='12' text-anchor='middle'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

/// The track of each box whose arrows pass other boxes. Short ones lie innermost.
fn tracks(arrows: &[(usize, usize)]) -> BTreeMap<usize, usize> {
    /// Only the innermost tracks are shared, so that the search for a free one stays short.
    const SHARED: usize = 256;
    let mut ends = BTreeMap::new();
    for &(from, to) in arrows.iter().filter(|(from, to)| *to > from + 1) {
        ends.entry(from).and_modify(|end| *end = to.max(*end)).or_insert(to);
    }
    let mut runs = Vec::from_iter(ends);
    runs.sort_by_key(|(start, end)| end - start);
    let mut taken: Vec<BTreeMap<usize, usize>> = Vec::new();
    let place = |(start, end)| {
        let is_free = |track: &BTreeMap<usize, usize>| {
            track.range(..end).next_back().is_none_or(|(_, &other_end)| other_end <= start)
        };
        let track = taken.iter().take(SHARED).position(is_free).unwrap_or(taken.len());
        taken.resize_with(taken.len().max(track + 1), BTreeMap::new);
        taken[track].insert(start, end);
        (start, track)
    };
    runs.into_iter().map(place).collect()
}

fn arrow(path: &str, ink: &str) -> String {
    format!("<path d='{path}' fill='none' stroke='{ink}' stroke-width='1.3'/>\n")
}

/// Centred lines from `top` down, each marked if it is part of a title.
fn text<'a>(x: usize, top: usize, lines: impl Iterator<Item = (bool, &'a String)>) -> String {
    let line = |(i, (is_title, line)): (usize, (bool, &String))| {
        let style = if is_title { "font-weight='bold' fill='#1c2430'" } else { "fill='#55606e'" };
        let line = line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!("<text x='{x}' y='{}' {style}>{line}</text>\n", top + i * LINE + 12)
    };
    lines.enumerate().map(line).collect()
}

/// Breaks a line after commas where it can, and otherwise anywhere.
fn wrap(line: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for phrase in line.split_inclusive(", ") {
        for piece in Vec::from_iter(phrase.chars()).chunks(COLUMNS) {
            match lines.last_mut() {
                Some(last) if last.chars().count() + piece.len() <= COLUMNS => last.extend(piece),
                _ => lines.push(piece.iter().collect()),
            }
        }
    }
    lines
}
