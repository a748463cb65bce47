//! Published models against their references. These download, so they run only when asked for:
//! `cargo test --test suite downloads -- --ignored`.

mod language;
mod vision;
