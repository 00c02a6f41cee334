//! Keys, key groups, keyed tables and memory budgets.
