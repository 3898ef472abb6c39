//! The RPC layer: against other implementations' bytes, against Samba and impacket, and the two
//! drivers against each other.

mod drivers;
mod impacket;
mod samba;
mod samr;
mod service;
mod vectors;
