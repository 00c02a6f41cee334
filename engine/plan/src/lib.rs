//! The logical, job and execution graphs, as plain data.
