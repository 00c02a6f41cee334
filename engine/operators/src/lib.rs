//! The operators: chunks and watermarks in, chunks and watermarks out.
