//! The secret that the processes of a cluster share.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use fuseline_expr::{Fault, Result};
use subtle::ConstantTimeEq;

/// The default is no token, which admits anyone.
#[derive(Clone, Default)]
pub struct Token(Arc<str>);

impl Token {
    pub fn new(secret: &str) -> Self {
        Self(secret.into())
    }

    pub fn random() -> Result<Self> {
        let mut secret = [0; 16];
        let drawn = std::fs::File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut secret));
        drawn.map_err(|error| Fault::environment(format!("cannot read /dev/urandom: {error}")))?;
        Ok(Self::new(&format!("{:032x}", u128::from_le_bytes(secret))))
    }

    pub fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn admits(&self, presented: &[u8]) -> bool {
        !self.is_set() || self.0.as_bytes().ct_eq(presented).into()
    }

    /// For presenting it, and for nothing that is shown or logged.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
