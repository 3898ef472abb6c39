//! The real binary, against the mock.

mod basics;
mod support;
