//! The headers that ranks exchange before each collective, so that a mismatch is an error on all of
//! them and not a hang.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use jounce_ir::{Error, Result};

use super::Ranks;

/// The op of an error that all ranks get together.
const OP: &str = "collective";
/// What is kept of a rank's account of itself.
const TEXT_BYTES: usize = 400;
/// How many ranks, and how many accounts, an error lists.
const LISTED: usize = 8;

/// How many calls with collectives have failed on this rank, and the last one's error. A rank
/// that has had more than another may have skipped a collective, and so be a step ahead.
static FAILURES: Mutex<(u64, String)> = Mutex::new((0, String::new()));

fn failures() -> MutexGuard<'static, (u64, String)> {
    FAILURES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes a call that has collectives in it. If an error keeps this rank from one, the next
/// collective fails on all ranks, unless each has had as many such errors.
///
/// Calls may nest. An error counts once however many it ends, so ranks that fail in different ways
/// still agree.
pub fn collectively<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static COUNTED: Cell<u64> = const { Cell::new(0) });
    let before = COUNTED.get();
    call().inspect_err(|error| {
        if error.op != OP && COUNTED.get() == before {
            COUNTED.set(before + 1);
            let (count, last) = &mut *failures();
            (*count, *last) = (*count + 1, error.to_string());
        }
    })
}

/// Checks that all ranks give the same account of a collective. Returns the `number` of each.
pub fn to_run(ranks: &dyn Ranks, account: &str, number: usize) -> Result<Vec<usize>> {
    let (count, last) = &*failures();
    compare(ranks, digest((account, count)), number, || match count {
        0 => account.into(),
        _ => format!("{account}, after an error that the others may not have had ({last})"),
    })
}

/// Checks that all ranks have ended.
pub fn to_leave(ranks: &dyn Ranks) -> Result<()> {
    compare(ranks, digest("exit"), 0, || "the end of the process".into()).map(drop)
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn compare(
    ranks: &dyn Ranks,
    digest: u64,
    number: usize,
    account: impl FnOnce() -> String,
) -> Result<Vec<usize>> {
    let headers = gathered(ranks, &[[digest, number as u64]]);
    if headers.iter().all(|header| header[0] == digest) {
        return Ok(headers.iter().map(|header| header[1] as usize).collect());
    }
    let mut own = account().into_bytes();
    own.resize(TEXT_BYTES, b' ');
    let texts = gathered(ranks, &own);
    let texts = texts.chunks(TEXT_BYTES).map(|text| String::from_utf8_lossy(text.trim_ascii_end()));
    Err(Error::new(OP, disagreement(&texts.collect::<Vec<_>>())))
}

fn gathered<T: Pod>(ranks: &dyn Ranks, own: &[T]) -> Vec<T> {
    let mut all = own.repeat(ranks.count());
    ranks.all_gather(cast_slice(own), cast_slice_mut(&mut all));
    all
}

/// Lists each distinct account with the ranks that gave it.
fn disagreement(accounts: &[impl AsRef<str>]) -> String {
    let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
    for (rank, account) in accounts.iter().map(AsRef::as_ref).enumerate() {
        match groups.iter_mut().find(|group| group.0 == account) {
            Some((_, ranks)) => ranks.push(rank.to_string()),
            None => groups.push((account, vec![rank.to_string()])),
        }
    }
    let describe = |(account, ranks): &(&str, Vec<String>)| match &ranks[..] {
        [rank] => format!("rank {rank} is at {account}"),
        _ => format!("ranks {} are at {account}", listed(ranks, ", ")),
    };
    let groups: Vec<_> = groups.iter().map(describe).collect();
    format!("the ranks disagree: {}", listed(&groups, "; "))
}

fn listed(items: &[String], separator: &str) -> String {
    match items.split_at_checked(LISTED) {
        Some((first, rest @ [_, ..])) => {
            format!("{} and {} more", first.join(separator), rest.len())
        }
        _ => items.join(separator),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_counts_once_however_many_calls_it_ends() {
        let (before, fail) = (failures().0, || Err::<(), _>(Error::new("gather", "out of range")));
        assert!(collectively(|| collectively(fail)).and(collectively(fail)).is_err());
        assert!(collectively(|| Err::<(), _>(Error::new(OP, "all ranks have this"))).is_err());
        assert_eq!(failures().0, before + 2);
    }

    #[test]
    fn ranks_are_grouped_by_what_they_do() {
        let mut accounts = ["a"; 11];
        accounts[1] = "b";
        assert_eq!(
            disagreement(&accounts),
            "the ranks disagree: ranks 0, 2, 3, 4, 5, 6, 7, 8 and 2 more are at a; rank 1 is at b"
        );
    }
}
