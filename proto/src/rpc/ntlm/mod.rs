//! NTLMv2 with extended session security, 128-bit keys and key exchange (MS-NLMP). Nothing weaker
//! is offered or accepted.

mod acceptor;
mod initiator;
mod keys;
mod message;
#[cfg(test)]
mod tests;

pub(super) use acceptor::NtlmAcceptor;
pub use initiator::NtlmInitiator;
