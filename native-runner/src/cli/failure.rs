//! The ways in which a command fails, and their exit codes.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use railmask_protocol::{Fault, FaultKind};

use crate::hub::HubError;

/// Why a command stopped. Each kind has its exit code; a message is printed after `error: `.
#[derive(Debug)]
pub(super) enum Failure {
    /// The answer is no, and the command has said why. Exit 1.
    No,
    /// Bad input or usage. Exit 2.
    Input(String),
    /// Bad input, and the command has said why. Exit 2.
    Refused,
    /// The model, the device or the network. Exit 3.
    Model(String),
    /// Ctrl-C. Exit 130.
    Interrupted,
    /// The reader of standard output has left, as `head` does. Exit 0, silently.
    ClosedPipe,
}

impl Failure {
    pub(super) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub(super) fn model(message: impl Display) -> Self {
        Self::Model(message.to_string())
    }

    /// A failed write to standard output.
    pub(super) fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Input(format!("cannot write the output: {error}")),
        }
    }

    /// Prints the message, if there is one, and gives the exit code.
    pub(super) fn report(self) -> ExitCode {
        if let Self::Input(message) | Self::Model(message) = &self {
            tracing::error!("{message}");
        }
        ExitCode::from(match self {
            Self::ClosedPipe => 0,
            Self::No => 1,
            Self::Input(_) | Self::Refused => 2,
            Self::Model(_) => 3,
            Self::Interrupted => 130,
        })
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::Logits | FaultKind::Model | FaultKind::Busy => Self::Model(fault.message),
            _ => Self::Input(fault.message),
        }
    }
}

impl From<HubError> for Failure {
    fn from(error: HubError) -> Self {
        if error.is_usage() { Self::input(error) } else { Self::model(error) }
    }
}
