//! The pieces of a line: words, numbers, lists and dimensions.

use std::str::FromStr;

use crate::{Dim, MAX_DIM_SIZE};

/// A position in a text. Each method first skips spaces and comments, but not the end of a line.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    rest: &'a str,
}

/// Reads a text that is one dimension, as its `Display` writes it.
pub fn parse_dim(text: &str) -> Result<Dim, String> {
    let mut scanner = Scanner::new(text);
    let dim = scanner.dim()?;
    if scanner.rest.trim().is_empty() { Ok(dim) } else { scanner.expected("+, - or *") }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// The text not yet read, from its first character that matters.
    pub fn rest(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
        if self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
        self.rest
    }

    pub fn expected<T>(&mut self, what: &str) -> Result<T, String> {
        let found: String = self.rest().chars().take_while(|&c| c != '\n').take(20).collect();
        Err(format!("expected {what}, but found {:?}", found.trim_end()))
    }

    pub fn eat(&mut self, symbol: char) -> bool {
        self.rest().strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { self.expected(&format!("{symbol:?}")) }
    }

    /// The longest run of letters, digits, `_` and the characters in `extra`.
    pub fn run(&mut self, extra: &str) -> Option<&'a str> {
        let text = self.rest();
        let belongs = |c: char| c.is_ascii_alphanumeric() || c == '_' || extra.contains(c);
        self.rest = text.trim_start_matches(belongs);
        Some(&text[..text.len() - self.rest.len()]).filter(|run| !run.is_empty())
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str, String> {
        self.run("").map_or_else(|| self.expected(what), Ok)
    }

    /// An integer or a truth value.
    pub fn plain<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        let mut before = *self;
        self.run("-").and_then(|text| text.parse().ok()).map_or_else(|| before.expected(what), Ok)
    }

    /// A string as JSON writes it.
    pub fn quoted(&mut self, what: &str) -> Result<String, String> {
        let mut strings = serde_json::Deserializer::from_str(self.rest()).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else { return self.expected(what) };
        self.rest = &self.rest[strings.byte_offset()..];
        Ok(text)
    }

    pub fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        self.expect('[')?;
        let mut items = Vec::new();
        while !self.eat(']') {
            if !items.is_empty() {
                self.expect(',')?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn dim(&mut self) -> Result<Dim, String> {
        // Counting while reading bounds the work and the depth of recursion.
        self.sum(&mut MAX_DIM_SIZE.clone())
    }

    fn sum(&mut self, budget: &mut usize) -> Result<Dim, String> {
        let mut terms = Vec::new();
        let mut negative = self.eat('-');
        loop {
            terms.extend(self.term(negative, budget)?.terms());
            negative = self.eat('-');
            if !negative && !self.eat('+') {
                let sum = Dim::from_terms(terms);
                return sum.check_limit().map(|()| sum);
            }
        }
    }

    /// A coefficient, then factors. Either may be left out.
    fn term(&mut self, negative: bool, budget: &mut usize) -> Result<Dim, String> {
        spend(budget)?;
        let has_number = self.rest().starts_with(|c: char| c.is_ascii_digit());
        let digits = if has_number { self.word("a number")? } else { "1" };
        let number = format!("{}{digits}", if negative { "-" } else { "" });
        let mut product =
            Dim::int(number.parse().map_err(|_| format!("{number} is not a 64-bit integer"))?);
        let mut more = !has_number || self.eat('*');
        while more {
            product = &product * &self.factor(budget)?;
            more = self.eat('*');
        }
        product.check_limit().map(|()| product)
    }

    fn factor(&mut self, budget: &mut usize) -> Result<Dim, String> {
        spend(budget)?;
        if self.rest().starts_with('"') {
            return Ok(Dim::named(&self.quoted("a quoted name")?));
        }
        if !self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return self.expected("a name");
        }
        let function = match (self.word("a name")?, self.eat('(')) {
            (name, false) => return Ok(Dim::named(name)),
            ("floordiv", true) => Dim::floor_div,
            ("min", true) => Dim::minimum,
            ("max", true) => Dim::maximum,
            (name, true) => return Err(format!("there is no function named {name:?}")),
        };
        let first = self.sum(budget)?;
        self.expect(',')?;
        let second = self.sum(budget)?;
        self.expect(')')?;
        Ok(function(&first, &second))
    }
}

fn spend(budget: &mut usize) -> Result<(), String> {
    *budget = budget.checked_sub(1).ok_or_else(Dim::over_limit)?;
    Ok(())
}
