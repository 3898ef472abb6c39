//! The arguments and results of each method.

pub mod endpoint_mapper;
pub mod management;
pub mod queue_format;
pub mod remote_read;
#[cfg(test)]
mod tests;
mod variant;
