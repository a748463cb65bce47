//! Fetching a file into the cache.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Cache, MAIN, is_commit, variable};
use crate::io::{Fault, MAX_FILE, atomic};

const MAX_REDIRECTS: usize = 10;

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) fn fetch(model: &str, file: &str, cache: &Cache) -> Result<PathBuf, String> {
    if variable("HF_HUB_OFFLINE").is_some_and(|value| is_true(&value)) {
        return Err("it is not in the cache, and HF_HUB_OFFLINE is set".into());
    }
    let client = Client::new();
    let mut answer = None;
    for revision in cache.revisions() {
        let url = format!("{}/{model}/resolve/{revision}/{}", client.endpoint, escape(file));
        let got = answer.insert(client.get(url)?);
        got.commit = got.commit.take().or_else(|| is_commit(&revision).then_some(revision));
        // A passing fault of the server is no reason to mix in a file of another commit.
        if got.response.status() != 404 {
            break;
        }
    }
    let Answer { response, commit, size } = answer.expect("the main branch is always tried");
    match response.status().as_u16() {
        200 => {}
        401 | 403 => return Err("there is no such model, or it needs a valid HF_TOKEN".into()),
        404 => return Err(format!("{} has no such file", client.endpoint)),
        _ => return Err(format!("{} answers {}", client.endpoint, response.status())),
    }
    let path = cache.snapshot(commit.as_deref().unwrap_or(MAIN)).join(file);
    let size = size.or(response.body().content_length());
    let progress = progress_bar(file, size);
    let stored = store(&path, &mut progress.wrap_read(response.into_body().into_reader()), size);
    progress.finish_and_clear();
    stored?;
    if let Some(commit) = commit {
        store(&cache.reference(), &mut commit.as_bytes(), None)?;
    }
    Ok(path)
}

/// As Hugging Face's own client reads a flag.
fn is_true(value: &str) -> bool {
    ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Writes a file of the cache whole, or not at all.
fn store(path: &Path, input: &mut dyn Read, size: Option<u64>) -> Result<(), String> {
    let too_large = || format!("the file is over the limit of {} GiB", MAX_FILE >> 30);
    if size > Some(MAX_FILE) {
        return Err(too_large());
    }
    // One byte more shows that the server does not stop where it should.
    let mut input = input.take(size.unwrap_or(MAX_FILE) + 1);
    let mut contents = |file: &mut dyn Write| match (io::copy(&mut input, file)?, size) {
        (got, _) if got > MAX_FILE => Err(Fault(too_large())),
        (got, Some(size)) if got != size => Err(Fault(format!("got {got} of {size} bytes"))),
        _ => Ok(()),
    };
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Fault::from);
    let stored = folder.and_then(|()| atomic::replace(path, &mut |file| contents(file)));
    stored.map_err(|Fault(cause)| format!("{}: {cause}", path.display()))
}

/// It draws itself only on a terminal.
fn progress_bar(file: &str, size: Option<u64>) -> ProgressBar {
    let template = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    size.map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_message(file.to_owned())
}

fn escape(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'_' | b'.' | b'/' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}

struct Client {
    agent: Agent,
    endpoint: String,
}

/// The last response, with what the redirects before it told about the file.
struct Answer {
    response: Response<Body>,
    commit: Option<String>,
    size: Option<u64>,
}

impl Client {
    fn new() -> Self {
        #[allow(deprecated, reason = "the provider with post-quantum keys is far slower to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("jounce/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE));
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Self { agent: config.build().new_agent(), endpoint: endpoint.trim_end_matches('/').into() }
    }

    /// Follows redirects itself, to read their headers and to keep the token from other servers.
    fn get(&self, mut url: String) -> Result<Answer, String> {
        let (mut commit, mut size) = (None, None);
        let home = origin(&self.endpoint)?;
        for _ in 0..=MAX_REDIRECTS {
            let server = origin(&url)?;
            let mut request = self.agent.get(&url);
            if let Some(token) = variable("HF_TOKEN").filter(|_| server == home) {
                request = request.header("Authorization", format!("Bearer {}", token.trim()));
            }
            let response = request.call().map_err(|error| format!("{server}: {error}"))?;
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            commit = commit.or(header("x-repo-commit").filter(|c| is_commit(c)).map(String::from));
            size = size.or(header("x-linked-size").and_then(|size| size.parse().ok()));
            match header("location").filter(|_| response.status().is_redirection()) {
                Some(path) if path.starts_with('/') => url = format!("{server}{path}"),
                Some(next) if url.starts_with("https:") && !next.starts_with("https:") => {
                    return Err(format!("{server} redirects to an address without https"));
                }
                Some(next) => url = next.into(),
                None => return Ok(Answer { response, commit, size }),
            }
        }
        Err(format!("there are over {MAX_REDIRECTS} redirects"))
    }
}

/// The scheme, host and port of a URL.
fn origin(url: &str) -> Result<String, String> {
    let origin = |uri: Uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?));
    url.parse().ok().and_then(origin).ok_or_else(|| format!("{url:?} is not a URL"))
}
