//! What an EXPLAIN asks to see.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExplainDetail {
    pub format: ExplainFormat,
    /// Also show the logical graph.
    pub logical: bool,
    /// Also show the execution graph.
    pub execution: bool,
    /// Also show the generated Cranelift IR.
    pub ir: bool,
    /// Run the job, and show what each operator did.
    pub analyze: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExplainFormat {
    #[default]
    Text,
    Json,
    Dot,
}
