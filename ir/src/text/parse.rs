//! Reading the text form.

use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::literal;
use super::scanner::Scanner;
use crate::attributes::Attributes;
use crate::limits::check_nesting;
use crate::{Builder, Constraint, Error, Graph, Result, Shape, Storage, Type, Value, Values};

/// Reads what `Display` writes. Values may have any names, and `#` starts a comment.
impl FromStr for Graph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut scanner = Scanner::new(text);
        let graph = Parser::graph(&mut scanner, 0).and_then(|graph| match scanner.rest() {
            "" => Ok(graph),
            _ => scanner.expected("nothing after `return`"),
        });
        graph.map_err(|cause| {
            let line = text[..text.len() - scanner.rest().len()].split('\n').count();
            Error::new("parse", format!("line {line}: {cause}"))
        })
    }
}

/// Reads one graph or region.
struct Parser<'a, 's> {
    scanner: &'s mut Scanner<'a>,
    builder: Builder,
    names: FxHashMap<&'a str, Value>,
    depth: usize,
}

impl<'a, 's> Parser<'a, 's> {
    fn graph(scanner: &'s mut Scanner<'a>, depth: usize) -> Result<Graph, String> {
        check_nesting(depth)?;
        let mut parser =
            Self { scanner, builder: Builder::default(), names: FxHashMap::default(), depth };
        loop {
            while parser.scanner.eat('\n') {}
            match parser.scanner.word("a definition or `return`")? {
                "return" => break,
                "require" => parser.constraint()?,
                name => parser.definition(name)?,
            }
            if !parser.scanner.eat('\n') {
                return parser.scanner.expected("another line");
            }
        }
        let outputs = parser.operands()?;
        while parser.scanner.eat('\n') {}
        Ok(parser.builder.finish(outputs))
    }

    fn constraint(&mut self) -> Result<(), String> {
        let left = self.scanner.dim()?;
        self.scanner.expect('=')?;
        self.builder.constrain(Constraint(left, self.scanner.dim()?));
        Ok(())
    }

    fn definition(&mut self, first: &'a str) -> Result<(), String> {
        // A lone `_` stands for no results.
        let mut names = if first == "_" { Vec::new() } else { vec![first] };
        while !self.scanner.eat('=') {
            names.push(self.scanner.word("a name or `=`")?);
        }
        let results = match self.scanner.word("an op")? {
            "input" => Values::from_iter([self.input()?]),
            name => {
                let operands = self.operands()?;
                let op = self.attributes(name)?.into_op(name)?;
                self.builder.try_apply(op, &operands).map_err(|error| error.to_string())?
            }
        };
        if names.len() != results.len() {
            return Err(format!("there are {} names for {} results", names.len(), results.len()));
        }
        for (name, result) in names.into_iter().zip(results) {
            if self.names.insert(name, result).is_some() {
                return Err(format!("{name} is defined twice"));
            }
        }
        Ok(())
    }

    fn input(&mut self) -> Result<Value, String> {
        let word = self.scanner.word("a dtype")?;
        let (storage, dtype) = match Storage::from_name(word) {
            Some(storage) => (storage, self.scanner.word("a dtype")?),
            None => (Storage::Dense, word),
        };
        let ty = Type { storage, dtype: literal::dtype(dtype)?, shape: self.shape()? };
        ty.check()?;
        Ok(self.builder.input(ty))
    }

    fn shape(&mut self) -> Result<Shape, String> {
        Ok(self.scanner.list(Scanner::dim)?.into_iter().collect())
    }

    fn operands(&mut self) -> Result<Values, String> {
        let mut operands = Values::new();
        loop {
            let mut ahead = *self.scanner;
            match ahead.run(LITERAL) {
                Some(name) if !ahead.rest().starts_with(['=', ':']) => {
                    let value = self.names.get(name);
                    operands.push(*value.ok_or_else(|| format!("{name} is not defined"))?);
                    *self.scanner = ahead;
                }
                _ => return Ok(operands),
            }
        }
    }

    fn attributes(&mut self, op: &str) -> Result<Attributes, String> {
        let axis = |scanner: &mut Scanner| scanner.plain("an axis");
        let mut a = Attributes::default();
        for region in [&mut a.region, &mut a.second] {
            if self.scanner.eat('{') {
                *region = Some(Arc::new(Parser::graph(self.scanner, self.depth + 1)?));
                self.scanner.expect('}')?;
            }
        }
        if op == "permute" {
            a.order = Some(self.scanner.list(axis)?);
        } else if self.scanner.rest().starts_with('[') {
            a.shape = Some(self.shape()?);
        }
        let s = &mut *self.scanner;
        while let Some(word) = s.run(LITERAL) {
            if s.eat(':') {
                a.value = Some(literal::parse(word, literal::dtype(s.word("a dtype")?)?)?);
                continue;
            }
            s.expect('=')?;
            match word {
                "dtype" => a.dtype = Some(literal::dtype(s.word("a dtype")?)?),
                "axes" => a.axes = Some(s.list(axis)?),
                "axis" => a.axis = Some(axis(s)?),
                "batch" => a.batch = Some(s.plain("a number of axes")?),
                "fixed" => a.fixed = Some(s.plain("a number of operands")?),
                "carries" => a.carries = Some(s.plain("a number of operands")?),
                "of" => a.of = Some(literal::exchange(s.word("a collective")?)?),
                "ranks" => a.ranks = Some(s.plain("a number of ranks")?),
                "root" => a.root = Some(s.plain("a rank")?),
                "packing" => a.packing = Some(s.plain("a digest")?),
                "len" => a.len = Some(s.dim()?),
                "step" => a.step = Some(s.plain("an integer")?),
                "slides" => a.slides = Some(s.list(slide)?),
                "reverse" => a.reverse = Some(s.plain("true or false")?),
                "storage" => a.storage = Some(literal::storage(s.word("a storage")?)?),
                "bound" => a.bound = Some(s.plain("a bound")?),
                "cause" => a.cause = Some(s.quoted("a quoted text")?.into()),
                _ => return Err(format!("there is no attribute named {word:?}")),
            }
        }
        Ok(a)
    }
}

fn slide(scanner: &mut Scanner) -> Result<crate::Slide, String> {
    match scanner.list(|scanner| scanner.plain("a distance"))?[..] {
        [stride, dilation, padding] => Ok(crate::Slide { stride, dilation, padding }),
        _ => Err("a slide is [stride,dilation,padding]".into()),
    }
}

/// What a constant may have in it besides letters and digits.
const LITERAL: &str = "+-.";
