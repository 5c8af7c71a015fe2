//! Erased handles and the choice of a device, on the mock.

#![cfg(feature = "mock")]

mod erased;
mod foreign;
mod selection;
