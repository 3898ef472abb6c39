//! The RPC layer: against other implementations' bytes, against Samba and impacket, and the two
//! drivers against each other.

mod drivers;
mod impacket;
#[cfg(feature = "kerberos")]
mod kerberos;
mod samba;
mod samr;
mod service;
mod vectors;
