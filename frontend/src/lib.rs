//! Turns SQL and flow scripts into logical graphs.
