//! Downloads from a local server. They go through the command, which has its own environment.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use super::{Shell, fails, onnx_negation, succeeds};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

struct Server {
    url: String,
    requests: Receiver<String>,
}

impl Server {
    /// Gives these answers in turn: each is a status with headers, and a body.
    fn new(answers: Vec<(String, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            for (head, body) in answers {
                let (mut stream, _) = listener.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                sender.send(request.join("\n")).unwrap();
                let head = format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n");
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self { url, requests }
    }

    fn import(&self, shell: &Shell, model: &str) -> Command {
        let mut command = shell.command(&format!("import {model} -o net.json"));
        command.env("HF_ENDPOINT", &self.url).env("HF_TOKEN", "secret").env("NO_PROXY", "*");
        command.env_remove("HF_HUB_OFFLINE");
        command
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn model() -> (String, Vec<u8>) {
    (format!("200 OK\r\ncontent-length: {}", onnx_negation().len()), onnx_negation())
}

fn empty(head: &str) -> (String, Vec<u8>) {
    (format!("{head}\r\ncontent-length: 0"), Vec::new())
}

#[test]
fn a_model_is_downloaded_once_and_the_token_goes_only_to_the_hub() {
    let (shell, store) = (Shell::new(), Server::new(vec![model()]));
    let hub = Server::new(vec![
        empty("307 Moved\r\nlocation: /renamed"),
        empty(&format!("302 Found\r\nx-repo-commit: {COMMIT}\r\nlocation: {}/blob", store.url)),
        model(),
        empty("503 Busy"),
        model(),
    ]);
    succeeds(&mut hub.import(&shell, "me/net"));
    succeeds(&mut hub.import(&shell, "me/net"));
    let (asked, stored) = (hub.requests(), store.requests());
    assert_eq!((asked.len(), stored.len()), (2, 1));
    assert!(asked[0].starts_with("GET /me/net/resolve/main/onnx/model.onnx "));
    assert!(asked.iter().all(|request| request.contains("Bearer secret")));
    assert!(!stored[0].contains("secret"));

    // Another file comes from the same commit.
    succeeds(&mut hub.import(&shell, "me/net --file a#b.onnx"));
    assert!(hub.requests()[0].starts_with(&format!("GET /me/net/resolve/{COMMIT}/a%23b.onnx ")));
    // A busy server does not make it take one from the newest instead.
    fails(&mut hub.import(&shell, "me/net --file other.onnx"), "503");
    let cache = shell.path("cache/hub/models--me--net");
    assert_eq!(fs::read_to_string(cache.join("refs/main")).unwrap(), COMMIT);
    for file in ["onnx/model.onnx", "a#b.onnx"] {
        assert_eq!(fs::read(cache.join("snapshots").join(COMMIT).join(file)).unwrap(), model().1);
    }
}

#[test]
fn a_failed_download_is_explained_and_not_cached() {
    let shell = Shell::new();
    let hub = Server::new(vec![
        ("200 OK\r\ncontent-length: 99".into(), b"short".into()),
        ("200 OK\r\nx-linked-size: 99".into(), b"short".into()),
        empty("404 Not Found"),
        empty("401 Unauthorized"),
        (format!("{}\r\nx-repo-commit: ../../outside", model().0), model().1),
    ]);
    for words in ["cannot get \"m.onnx\" of me/net", "5 of 99 bytes", "no such file", "HF_TOKEN"] {
        fails(&mut hub.import(&shell, "me/net --file m.onnx"), words);
    }
    let snapshot = shell.path("cache/hub/models--me--net/snapshots/main");
    assert_eq!(fs::read_dir(&snapshot).unwrap().count(), 0);
    succeeds(&mut hub.import(&shell, "me/net --file m.onnx"));
    assert!(snapshot.join("m.onnx").is_file());
}

#[test]
fn names_cannot_leave_the_cache_or_the_folder() {
    let shell = Shell::new();
    for model in [". --file ../m.onnx", "me/net --file /m.onnx", "me/net --file a\\b"] {
        shell.refuses(&format!("import {model} -o net.json"), "not the name of a file inside");
    }
    for model in ["../absent-model", "a/b/c", "a--b/c"] {
        shell.refuses(&format!("import {model} --file m.onnx -o net.json"), "neither a folder nor");
    }
    shell.refuses("import me/net -o net.json", "HF_HUB_OFFLINE");
}
