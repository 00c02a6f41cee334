//! Dispatcher, JobManager and ResourceManager, and what connects them to workers and clients.
