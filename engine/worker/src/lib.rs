//! The TaskManager: slots, tasks, chains and the exchange between them.
