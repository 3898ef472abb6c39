//! How a command fails: an exit code, and a message for stderr.

use std::fmt::Display;
use std::process::ExitCode;

use msmq::store::StoreError;
use msmq::{Error, SendError, SendFailure, Unsettled};

use crate::{connect, terminal};

pub const HELP: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage or input, 3 no message, \
    4 not sent, 5 rejected, 6 unconfirmed (possibly delivered), 130 interrupted.";

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// Whoever read stdout has gone, which is no error.
    ClosedPipe = 0,
    Failed = 1,
    Usage = 2,
    NoMessage = 3,
    NotSent = 4,
    Rejected = 5,
    Unconfirmed = 6,
    Interrupted = 130,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub fn with(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn new(message: impl Display) -> Self {
        Self::with(Code::Failed, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::with(Code::Usage, message)
    }

    /// Says where it happened.
    pub fn at(self, place: impl Display) -> Self {
        Self::with(self.code, format_args!("{place}: {}", self.message))
    }

    pub fn report(self) -> ExitCode {
        match self.code {
            Code::ClosedPipe => {}
            // The message would quote the URL, password and all.
            Code::Usage if connect::is_url_misplaced() => {
                terminal::note(
                    "error: give the server's URL with --url, or in MSMQ_URL, and the directory's with --ldap-url",
                );
            }
            Code::NoMessage | Code::Interrupted => terminal::note(self.message),
            _ => terminal::note(format_args!("error: {}", self.message)),
        }
        ExitCode::from(self.code as u8)
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Self {
        let code = match error.failure() {
            SendFailure::NotSent(_) => Code::NotSent,
            SendFailure::Rejected(_) => Code::Rejected,
            SendFailure::Unconfirmed(_) => Code::Unconfirmed,
        };
        Self::with(code, error.to_string().replace("Confirm::Transferred", "--confirm transferred"))
    }
}

impl From<Unsettled> for Failure {
    fn from(unsettled: Unsettled) -> Self {
        let first = unsettled.failed.first().cloned();
        Self::with(first.map_or(Code::Unconfirmed, |first| Self::from(first).code), unsettled)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Send(error) => error.into(),
            Error::Unsettled(unsettled) => unsettled.into(),
            Error::Store(StoreError::Invalid(invalid)) => {
                Self::with(Code::NotSent, format_args!("not sent: {invalid}"))
            }
            Error::NoHome => Self::usage("no server is named; give --url, or set MSMQ_URL"),
            Error::NoServer(queue) => Self::usage(format_args!(
                "{queue} does not say which server has it; give --url, or set MSMQ_URL, or give the directory with --ldap-url"
            )),
            Error::Url(_) | Error::Address(_) | Error::ReadOnly(_) => Self::usage(error),
            #[cfg(feature = "directory")]
            Error::Directory(error) if crate::directory::is_usage(&error) => Self::usage(error),
            _ => Self::new(error),
        }
    }
}
