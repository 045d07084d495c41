//! Who has to act next.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Server,
    Client,
    /// The client's turn in the middle of a command: the server waits for the rows of a COPY.
    CopyIn,
    /// In a replication stream, either side may be silent for any time.
    Nobody,
}
