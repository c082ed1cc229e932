//! The command line: a file for each command. All but `serve` and `token` are gRPC clients like any other.

mod arguments;
mod backup;
mod blob;
mod connection;
mod output;
mod restore;
mod search;
mod serve;
mod session;
mod tenant;
mod token;

use std::ffi::OsString;
use std::process::ExitCode;
use std::{env, io};

use anyhow::Result;
use clap::{Args, Parser};

use self::connection::Connection;

/// An indexed, searchable, multi-tenant document store on Azure Table Storage
#[derive(Parser)]
#[command(name = "tabledex", version)]
#[allow(clippy::large_enum_variant, reason = "one value exists")]
enum Command {
    /// Run the server
    Serve(serve::Args),
    /// Find entities by the words in them
    Search(search::Args),
    /// Store and fetch files
    Blob(blob::Args),
    /// Work with web sessions
    Session(session::Args),
    /// Make and manage backups
    Backup(backup::Args),
    /// Bring back what a backup holds
    Restore(restore::Args),
    /// Look after tenants
    Tenant(tenant::Args),
    /// Make an access token
    Token(token::Args),
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            Self::Serve(args) => serve::run(args).await,
            Self::Search(args) => search::run(args).await,
            Self::Blob(args) => blob::run(args).await,
            Self::Session(args) => session::run(args).await,
            Self::Backup(args) => backup::run(args).await,
            Self::Restore(args) => restore::run(args).await,
            Self::Tenant(args) => tenant::run(args).await,
            Self::Token(args) => token::run(args).await,
        }
    }
}

pub fn main() -> ExitCode {
    let command = Command::parse_from(command_first(env::args_os().collect()));
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(command.run());
        // A thread that is blocked on standard input must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::remark(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// The reader has all that it wants, as with `tabledex query … | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Lets connection options come before the command, as in an alias. Declaring them at the top
/// would offer them to `serve` too.
fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let options = Connection::augment_args(clap::Command::default());
    let mut position = 1;
    while let Some(option) = arguments.get(position).and_then(|argument| argument.to_str()?.strip_prefix("--")) {
        let (name, width) = option.split_once('=').map_or((option, 2), |(name, _)| (name, 1));
        if !options.get_arguments().any(|known| known.get_long() == Some(name)) {
            break;
        }
        position += width;
    }
    if let Some(leading) = arguments.get_mut(1..=position) {
        leading.rotate_right(1);
    }
    arguments
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_commands_are_well_formed() {
        Command::command().debug_assert();
    }

    #[test]
    fn connection_options_may_come_first() {
        let words = |text: &str| text.split(' ').map(OsString::from).collect::<Vec<_>>();
        assert_eq!(command_first(words("t --tenant get --token=x get a")), words("t get --tenant get --token=x a"));
        assert_eq!(command_first(words("t --help")), words("t --help"));
        assert_eq!(command_first(words("t --tenant")), words("t --tenant"));
    }
}
