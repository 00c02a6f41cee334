//! Types, typed expressions and their vector kernels.
