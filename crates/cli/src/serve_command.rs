//! `inlet serve`, and `inlet run`, which serves one Python program.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use clap::Args;
use inlet::{Error, Kind, Result};
use inlet_connect::Server;
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{TlsArguments, stop_signal};
use crate::shell::Shell;

/// An argument would show the token to every user of the machine.
const TOKEN: &str = "INLET_CONNECT_TOKEN";
const LAUNCHER: &str = include_str!("launcher.py");

#[derive(Clone, Args)]
pub struct ServeArguments {
    /// The port, or 0 for any that is free
    #[arg(long, default_value_t = 15002)]
    port: u16,

    /// The address to listen on. Beyond loopback, that takes TLS
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,

    #[command(flatten)]
    tls: TlsArguments,

    /// Stop when standard input ends, as it does when the program that holds it dies
    #[arg(long)]
    until_input_ends: bool,
}

#[derive(Clone, Args)]
pub struct RunArguments {
    /// The Python that has pyspark-client [default: the python3 beside this program, or else on the PATH]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,

    /// The script, and its own arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "SCRIPT")]
    script: Vec<OsString>,
}

/// The exit code that a shell gives a program which a signal has ended.
fn killed_by(signal: i32) -> i32 {
    128 + signal
}

fn server(shell: &Shell) -> Server {
    Server::new(shell.session.clone(), shell.reporter.clone())
}

impl ServeArguments {
    pub async fn serve(&self, shell: &Shell) -> Result<()> {
        let mut server = server(shell);
        let given_token = std::env::var(TOKEN).ok();
        if let Some(token) = &given_token {
            server = server.with_token(token.trim())?;
        }
        if let Some((certificate, key)) = self.tls.read()? {
            server = server.with_tls(certificate, key);
        }
        let listener = server.listen((self.host, self.port).into())?;
        let url = given_token
            .map_or(listener.url().to_owned(), |token| listener.url().replace(token.trim(), &format!("${TOKEN}")));
        crate::output::print(&format!("{url}\n"))?;
        let input_ends = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        let stop = async {
            tokio::select! {
                _ = stop_signal() => {}
                _ = input_ends, if self.until_input_ends => {}
            }
        };
        listener.serve_until(stop).await
    }
}

impl RunArguments {
    /// Gives the script's exit code.
    pub async fn run(&self, shell: &Shell) -> Result<u8> {
        let listener = server(shell).listen((Ipv4Addr::LOCALHOST, 0).into())?;
        // Ctrl-C reaches the script too, which may still need the server as it ends.
        let _interrupts = signal(SignalKind::interrupt()).map_err(Error::internal)?;
        let mut terminations = signal(SignalKind::terminate()).map_err(Error::internal)?;
        let python = self.python();
        let failed = |error| {
            Error::new(Kind::Environment, "PYTHON_NOT_FOUND", format!("Cannot run {}: {error}.", python.display()))
        };
        let mut command = tokio::process::Command::new(&python);
        command.args(["-c", LAUNCHER]).args(&self.script).env("SPARK_REMOTE", listener.url()).kill_on_drop(true);
        let mut script = command.spawn().map_err(failed)?;
        let mut code = None;
        let script_ends = async {
            tokio::select! {
                status = script.wait() => code = status.ok().and_then(|status| status.code().or(status.signal().map(killed_by))),
                _ = terminations.recv() => code = Some(killed_by(SignalKind::terminate().as_raw_value())),
            }
        };
        listener.serve_until(script_ends).await?;
        Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
    }

    fn python(&self) -> PathBuf {
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("python3")).filter(|python| python.exists());
        self.python.clone().or_else(beside).unwrap_or_else(|| "python3".into())
    }
}
