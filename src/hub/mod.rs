//! The files of published models, from huggingface.co or from a folder.
//!
//! Downloading needs the `hub` feature. The cache is the one that Hugging Face's own clients use.

#[cfg(feature = "hub")]
mod download;

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use jounce_ir::{Error, Result};

use crate::array::caller;

/// The path of one of a model's files. `model` is a folder, or else a name on huggingface.co, from
/// which the file is downloaded unless the cache has it.
///
/// ```no_run
/// let path = jounce::hub::file("distilbert/distilgpt2", "model.safetensors")?;
/// let weights = jounce::io::load(path)?;
/// # Ok::<(), jounce::Error>(())
/// ```
#[track_caller]
pub fn file(model: impl AsRef<Path>, file: &str) -> Result<PathBuf> {
    let origin = caller("hub::file");
    find(model.as_ref(), file).map_err(|cause| Error::new("hub::file", cause).at(origin))
}

fn find(model: &Path, file: &str) -> Result<PathBuf, String> {
    if !file.split('/').all(is_plain) {
        return Err(format!("{file:?} is not the name of a file inside a model"));
    }
    if model.is_dir() {
        let missing = || format!("the folder {} has no file {file:?}", model.display());
        return Some(model.join(file)).filter(|path| path.is_file()).ok_or_else(missing);
    }
    let Some(name) = model.to_str().filter(|name| is_model_name(name)) else {
        return Err(format!("{model:?} is neither a folder nor a name such as \"owner/model\""));
    };
    let cache = Cache::of(name)?;
    let mut places = cache.revisions().map(|revision| cache.snapshot(&revision).join(file));
    if let Some(cached) = places.find(|path| path.is_file()) {
        return Ok(cached);
    }
    fetch(name, file, &cache).map_err(|cause| format!("cannot get {file:?} of {name}: {cause}"))
}

#[cfg(feature = "hub")]
use download::fetch;

#[cfg(not(feature = "hub"))]
fn fetch(_: &str, _: &str, _: &Cache) -> Result<PathBuf, String> {
    Err("it is not in the cache, and downloading needs jounce's `hub` feature".into())
}

/// Whether a step of a path leads downwards, on every system.
fn is_plain(step: &str) -> bool {
    !matches!(step, "" | "." | "..") && !step.contains(['\\', ':', '\0'])
}

fn is_model_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    // The cache writes the slash as two dashes.
    name.chars().all(is_allowed)
        && !name.contains("--")
        && name.split('/').count() <= 2
        && name.split('/').all(is_plain)
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The default branch. It also names the snapshot of a server that tells no commit.
const MAIN: &str = "main";

/// One model's folder in the cache.
struct Cache(PathBuf);

impl Cache {
    fn of(name: &str) -> Result<Self, String> {
        let under = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
        let root = under("HF_HUB_CACHE", "")
            .or_else(|| under("HF_HOME", "hub"))
            .or_else(|| under("XDG_CACHE_HOME", "huggingface/hub"))
            .or_else(|| Some(env::home_dir()?.join(".cache/huggingface/hub")))
            .ok_or("there is no home folder for the cache; set HF_HOME")?;
        Ok(Self(root.join(format!("models--{}", name.replace('/', "--")))))
    }

    /// The file that names the commit in use.
    fn reference(&self) -> PathBuf {
        self.0.join("refs").join(MAIN)
    }

    /// Where to look for a file. A model's files belong together, so the commit in use is first.
    fn revisions(&self) -> impl Iterator<Item = String> {
        let commit = fs::read_to_string(self.reference()).map(|text| text.trim().to_owned());
        commit.into_iter().filter(|commit| is_commit(commit)).chain([MAIN.into()])
    }

    fn snapshot(&self, revision: &str) -> PathBuf {
        self.0.join("snapshots").join(revision)
    }
}
