//! Downloads and conversions against a mock Hub. None of this needs llama.cpp or a network.

mod convert;
mod download;
mod environment;
mod support;
