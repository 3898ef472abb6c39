//! The real binary, against the mock.

mod basics;
mod inbox;
mod lines;
mod moving;
mod reading;
mod sending;
mod support;
