//! An HTTP server on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// It is decoded, as the query is.
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

#[derive(Clone)]
pub struct Reply {
    /// Zero hangs up instead.
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into() }
    }
}

/// It answers one request at a time. If an answer panics, so does the test's next look at the state.
pub struct Server<S> {
    pub url: String,
    state: Arc<Mutex<S>>,
}

impl<S: Send + 'static> Server<S> {
    pub fn start(state: S, answer: fn(&mut S, Request) -> Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(state));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                std::thread::spawn(move || serve(&connection, |request| answer(&mut state.lock().unwrap(), request)));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, S> {
        self.state.lock().unwrap()
    }
}

fn serve(mut connection: &TcpStream, answer: impl FnOnce(Request) -> Reply) -> Option<()> {
    let request = read(&mut BufReader::new(connection))?;
    let has_body = request.method != "HEAD";
    let reply = answer(request);
    let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "HTTP/1.1 {} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        reply.status,
        reply.body.len()
    );
    (reply.status != 0)
        .then(|| connection.write_all(&[head.as_bytes(), if has_body { &reply.body } else { &[] }].concat()))?
        .ok()
}

fn read(reader: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut head = Vec::new();
    let mut slots = [httparse::EMPTY_HEADER; 32];
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head).ok()? > 0 {}
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).ok()?;
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (path, query) = parsed.path?.split_once('?').unwrap_or((parsed.path?, ""));
    let query = query
        .split('&')
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(key, value)| (decoded(key), decoded(value)));
    let headers: BTreeMap<_, _> = parsed
        .headers
        .iter()
        .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned()))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Request { method: parsed.method?.to_owned(), path: decoded(path), query: query.collect(), headers, body })
}
