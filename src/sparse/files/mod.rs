//! Readers of text files that hold sparse matrices.

mod libsvm;
mod lines;
mod matrix_market;

use std::str::FromStr;

use jounce_ir::Element;

pub use libsvm::{read_libsvm, read_libsvm_files};
pub use matrix_market::read_matrix_market;

use crate::io::Fault;
use crate::{Array, eval};

/// Like [`Vec::push`], which would abort when memory runs out.
fn push<T>(list: &mut Vec<T>, item: T) -> Result<(), Fault> {
    list.try_reserve(1)?;
    list.push(item);
    Ok(())
}

fn vector<T: Element>(elements: Vec<T>) -> Array {
    let len = elements.len();
    Array::from_vec(elements, [len])
}

/// Computes an array made from a file, so that a failure can name the file.
fn computed(array: Array) -> Result<Array, Fault> {
    eval(&array)?;
    Ok(array)
}

/// Parses a word that has to be there, and has to be `what`.
fn parse<T: FromStr>(word: Option<&str>, what: &str) -> Result<T, Fault> {
    word.and_then(|word| word.parse().ok()).ok_or_else(|| expected(what, word))
}

fn expected(what: &str, found: Option<&str>) -> Fault {
    // A file of another kind may have no white space for megabytes.
    const SHOWN: usize = 40;
    Fault(match found {
        Some(word) => {
            format!("expected {what}, found {:?}", String::from_iter(word.chars().take(SHOWN)))
        }
        None => format!("expected {what}, found the end of the line"),
    })
}
