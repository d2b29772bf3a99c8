//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use inlet::{Error, Inlet, Result, Session};

use crate::output::Format;
use crate::properties;

/// Runs Databricks' ingestion SQL. With no -c or -f it reads standard input.
#[derive(Parser)]
#[command(name = "inlet", version)]
pub struct Arguments {
    /// The folder of the catalog and its managed tables [default: $INLET_WAREHOUSE or ./inlet-warehouse]
    #[arg(long, value_name = "DIR", global = true)]
    pub warehouse: Option<PathBuf>,

    /// Run this SQL, then exit
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,

    /// Run these files, then exit
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    file: Vec<PathBuf>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t = Format::Table, global = true)]
    pub format: Format,

    /// Print no timings and no progress
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// A setting, as SET gives it
    #[arg(long, value_name = "KEY=VALUE", global = true)]
    conf: Vec<String>,

    /// A file of settings, one `key=value`, `key value` or `"key": "value",` a line
    #[arg(long, value_name = "FILE", global = true)]
    properties_file: Option<PathBuf>,

    /// The value of :NAME and ${NAME} in the SQL
    #[arg(long, value_name = "NAME=VALUE", global = true)]
    param: Vec<String>,

    /// Serve a cloud, /Volumes or dbfs: path from a local folder
    #[arg(long, value_name = "PREFIX=DIR", global = true)]
    mount: Vec<String>,

    /// The memory to stay within, such as 4g [default: four fifths of the machine's or container's]
    #[arg(short, long, value_name = "SIZE", value_parser = size, global = true)]
    pub memory_limit: Option<usize>,

    #[command(flatten)]
    cluster: crate::cluster::ClusterArguments,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a notebook or a PySpark script, with `spark`, `dbutils` and `display` defined
    Run(crate::serve_command::RunArguments),
    /// Serve Spark Connect to PySpark and Scala programs, and print the URL
    Serve(crate::serve_command::ServeArguments),
    /// Run .slt files, each in a fresh warehouse
    Test {
        /// Files, or folders to search
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Run a declarative pipeline
    #[command(subcommand)]
    Pipeline(crate::pipeline_command::Action),
    /// Have a model describe a table
    #[command(subcommand)]
    Comments(crate::comments_command::Action),
    /// Read and write files for shells that name this one in --workers
    Worker(crate::cluster::WorkerArguments),
}

pub enum Script {
    Text(String),
    File(PathBuf),
    StandardInput,
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    inlet::parse_size(text).ok_or("it must be a number of bytes, perhaps with k, m or g")
}

/// The text is not echoed, as it may be a secret.
fn pair<'a>(text: &'a str, flag: &str) -> Result<(&'a str, &'a str)> {
    text.split_once('=')
        .ok_or_else(|| Error::request("INVALID_ARGUMENT", format!("{flag} needs two parts with = between them.")))
}

impl Arguments {
    /// The arguments, and the scripts in the order given. It exits if they make no sense.
    pub fn read() -> (Self, Vec<Script>) {
        Self::read_from(std::env::args_os().collect())
    }

    fn read_from(mut words: Vec<OsString>) -> (Self, Vec<Script>) {
        let matches = <Self as CommandFactory>::command().get_matches_from(&words);
        let arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        // A notebook has no arguments of its own, so the flags that follow it are ours.
        if let Some(Command::Run(run)) = &arguments.command
            && let [file, flag, ..] = &run.script[..]
            && flag.as_encoded_bytes().starts_with(b"-")
            && inlet::notebook::cells(file.as_ref()).is_ok_and(|cells| cells.is_some())
        {
            let file = words.len() - run.script.len();
            words[file..].rotate_left(1);
            return Self::read_from(words);
        }
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let texts = positions("sql").zip(arguments.sql.iter().cloned().map(Script::Text));
        let mut scripts: Vec<_> =
            texts.chain(positions("file").zip(arguments.file.iter().cloned().map(Script::File))).collect();
        scripts.sort_by_key(|(position, _)| *position);
        (arguments, scripts.into_iter().map(|(_, script)| script).collect())
    }

    /// Adds the mounts and workers.
    pub fn configure(&self, inlet: Inlet) -> Result<Inlet> {
        self.mount.iter().try_fold(self.cluster.configure(inlet)?, |inlet, mount| match pair(mount, "--mount")? {
            (prefix, folder) if std::path::Path::new(folder).is_dir() => inlet.with_mount(prefix, folder),
            (_, folder) => {
                Err(Error::request(inlet::Condition::PathNotFound, format!("There is no folder {folder} to mount.")))
            }
        })
    }

    /// Gives a session its settings and parameters.
    pub fn prepare(&self, session: Session) -> Result<Session> {
        let file = self.properties_file.clone().map(|file| Script::File(file).read()).transpose()?;
        for (key, value) in properties::read(&file.unwrap_or_default())? {
            session.start_with(&key, &value)?;
        }
        for setting in &self.conf {
            let (key, value) = properties::conf(setting)?;
            session.start_with(key, value)?;
        }
        self.param.iter().try_fold(session, |session, parameter| {
            pair(parameter, "--param").map(|(name, value)| session.with_parameter(name, value))
        })
    }
}

impl Script {
    pub fn read(&self) -> Result<String> {
        let (text, name) = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::File(path) => (std::fs::read_to_string(path), path.display().to_string()),
            Self::StandardInput => (std::io::read_to_string(std::io::stdin()), "standard input".to_owned()),
        };
        text.map_err(|error| {
            let class =
                if error.kind() == std::io::ErrorKind::NotFound { "PATH_NOT_FOUND" } else { "FAILED_READ_FILE" };
            Error::request(class, format!("Cannot read {name}: {error}.")).with_file(name)
        })
    }
}
