use anyhow::{Context, Result, bail, ensure};

use super::number;

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Argument {
    Value(Vec<u8>),
    Buffer { bytes: usize, zeroed: bool },
}

impl Argument {
    pub(super) const POINTER_BYTES: usize = size_of::<u64>();

    pub(super) fn null() -> Self {
        Self::Value(vec![0; Self::POINTER_BYTES])
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        if text == "null" {
            return Ok(Self::null());
        }
        let (kind, value) = (text.split_once(':'))
            .context("give a type and a value, as in u32:1000 or buf:64MiB")?;
        macro_rules! scalar {
            ($parse:ident, $type:ty) => {{
                let parsed = number::$parse::<$type>(value);
                let parsed =
                    parsed.with_context(|| format!("{value:?} is not a value of {kind}"))?;
                parsed.to_ne_bytes().into()
            }};
        }
        Ok(Self::Value(match kind {
            "i8" => scalar!(whole, i8),
            "i16" => scalar!(whole, i16),
            "i32" => scalar!(whole, i32),
            "i64" => scalar!(whole, i64),
            "u8" => scalar!(whole, u8),
            "u16" => scalar!(whole, u16),
            "u32" => scalar!(whole, u32),
            "u64" => scalar!(whole, u64),
            "f32" => scalar!(float, f32),
            "f64" => scalar!(float, f64),
            "hex" => hex::decode(value)?,
            "buf" | "zeros" => {
                let (bytes, zeroed) = (number::bytes(value)?, kind == "zeros");
                ensure!(
                    bytes > 0,
                    "a buffer needs at least one byte; or give `null`"
                );
                return Ok(Self::Buffer { bytes, zeroed });
            }
            _ => bail!("{kind:?} is not a type; `gputick bench --help` lists them"),
        }))
    }

    /// The size of the parameter that this fits.
    pub(super) fn parameter_size(&self) -> usize {
        match self {
            Self::Value(bytes) => bytes.len(),
            Self::Buffer { .. } => Self::POINTER_BYTES,
        }
    }
}

/// Fills `buffer` with varied data, since zeros draw less power and so can run faster.
///
/// No byte is zero, and each `f16`, `bf16`, `f32` and `f64` is positive, normal and below 2.
pub(super) fn fill(buffer: &mut [u8]) {
    const HIGH_BYTE: u8 = 0x3f;
    let mut rng = fastrand::Rng::with_seed(0);
    let pattern: Vec<_> = (0..1 << 16)
        .flat_map(|_| [rng.u8(1..), HIGH_BYTE])
        .collect();
    for chunk in buffer.chunks_mut(pattern.len()) {
        chunk.copy_from_slice(&pattern[..chunk.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_become_their_bytes() {
        for (text, bytes) in [
            ("u64:10000", &10_000_u64.to_ne_bytes()[..]),
            ("i16:-2", &[0xfe, 0xff]),
            ("f32:1.5", &1.5_f32.to_ne_bytes()),
            ("f32:-inf", &f32::NEG_INFINITY.to_ne_bytes()),
            ("f64:0e5", &[0; 8]),
            ("u32:1e6", &1_000_000_u32.to_ne_bytes()),
            ("hex:01ff02", &[1, 255, 2]),
            ("null", &[0; 8]),
        ] {
            assert_eq!(
                Argument::parse(text).unwrap(),
                Argument::Value(bytes.into())
            );
        }
        let (bytes, zeroed) = (64 << 20, false);
        assert_eq!(
            Argument::parse("buf:64MiB").unwrap(),
            Argument::Buffer { bytes, zeroed }
        );
        for bad in [
            "",
            "7",
            "u8:256",
            "u32:-1",
            "u32:1.5",
            "int:1",
            "buf:0",
            "buf:lots",
            "hex:1",
            "f32:1e99",
            "f32:-1e99",
            "f32:1e-99",
            "f64:1e999",
            "i32:1e10",
        ] {
            assert!(Argument::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_filled_buffer_holds_ordinary_floats_and_no_zero() {
        let mut buffer = vec![0; 300_001];
        fill(&mut buffer);
        assert!(!buffer.contains(&0));
        for word in buffer.chunks_exact(8) {
            let single = f32::from_ne_bytes(word[..4].try_into().unwrap());
            let double = f64::from_ne_bytes(word.try_into().unwrap());
            assert!((0.5..2.0).contains(&single) && (1e-5..2.0).contains(&double));
        }
    }
}
