//! Compiles expressions and accumulator updates with Cranelift.
