//! Numbers on the command line.

use anyhow::{Context, Result, ensure};

/// `X`, `X,Y` or `X,Y,Z`. What is left out is 1.
pub(super) fn dimensions(text: &str) -> Result<[u32; 3]> {
    let mut dimensions = [1; 3];
    let mut parts = text.split(',');
    for (dimension, part) in dimensions.iter_mut().zip(&mut parts) {
        let parsed = part.trim().parse().ok().filter(|&count| count > 0);
        *dimension =
            parsed.with_context(|| format!("{part:?} is not a number from 1 to {}", u32::MAX))?;
    }
    ensure!(parts.next().is_none(), "there are at most three dimensions");
    Ok(dimensions)
}

/// A size such as `4096`, `64MiB` or `1.5GB`.
pub(super) fn bytes<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let bytes = parse_size::parse_size(text).ok();
    let bytes = bytes.with_context(|| format!("{text:?} is not a size such as 4096 or 64MiB"))?;
    T::try_from(bytes).ok().context("the size is too large")
}

/// A percentage, as a share of 1.
pub(super) fn percent(text: &str) -> Result<f64> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    let percent: Option<f64> = percent.filter(|percent| (0.0..=100.0).contains(percent));
    Ok(percent.context("give a percentage from 0 to 100")? / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dimensions_are_one_to_three_positive_numbers() {
        assert_eq!(dimensions("7").unwrap(), [7, 1, 1]);
        assert_eq!(dimensions("7, 8,9").unwrap(), [7, 8, 9]);
        for bad in ["", "0", "1,0", "1,", "-1", "1,2,3,4", "4294967296", "1x2"] {
            assert!(dimensions(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_and_percentages_keep_their_units() {
        assert_eq!(bytes::<u64>("64MiB").unwrap(), 64 << 20);
        assert_eq!(bytes::<u64>("1.5 kB").unwrap(), 1_500);
        assert!(bytes::<u32>("4GiB").is_err() && bytes::<u64>("-1").is_err());
        assert!((percent("0.5%").unwrap() - 0.005).abs() < 1e-12);
        assert!(percent("NaN").is_err() && percent("101").is_err());
    }
}
