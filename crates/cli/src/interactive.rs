//! The prompt.

use inlet::{Error, Kind, Result};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::completion::Helper;
use crate::shell::Shell;

const HISTORY_SIZE: usize = 2000;

pub async fn run(shell: &Shell) -> Result<()> {
    let failed = |error: ReadlineError| {
        Error::new(Kind::Environment, "TERMINAL_ERROR", format!("Cannot read from the terminal: {error}."))
    };
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_SIZE).map_err(failed)?.build();
    let mut editor: Editor<Helper, FileHistory> = Editor::with_config(config).map_err(failed)?;
    // The shell works without a history file, so failing to read or write one is passed over.
    let history = dirs::data_local_dir()
        .map(|folder| folder.join("inlet"))
        .filter(|folder| std::fs::create_dir_all(folder).is_ok())
        .map(|folder| folder.join("history"));
    let _ = history.as_ref().map(|file| editor.load_history(file));
    shell.reporter.line(concat!(
        "inlet ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ; and leave with Ctrl-D."
    ));
    loop {
        editor.set_helper(Some(Helper { tables: shell.session.table_names().await.unwrap_or_default() }));
        let text = match tokio::task::block_in_place(|| editor.readline("inlet> ")) {
            Ok(text) if is_exit(&text) => return Ok(()),
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        if !inlet::may_hold_secret(&text) && editor.add_history_entry(&text).map_err(failed)? {
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        if let Err(error) = shell.run(text).await {
            shell.reporter.error(&error);
        }
    }
}

pub fn is_exit(text: &str) -> bool {
    ["exit", "quit", "\\q"].iter().any(|word| text.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}
