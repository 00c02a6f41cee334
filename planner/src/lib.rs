//! Turns a logical graph into a job graph, and explains it.
