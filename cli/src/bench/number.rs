//! Numbers on the command line.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};

/// A whole number that fits `T`, also as in `1e9` or `2.5e6`.
pub(super) fn whole<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let from_float = || {
        text.parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0)
    };
    let number = text.parse().ok().or_else(|| Some(from_float()? as i128))?;
    T::try_from(number).ok()
}

pub(super) fn count(text: &str) -> Result<u64> {
    whole(text).with_context(|| format!("{text:?} is not a whole number such as 1000 or 2e9"))
}

/// A float, unless it is too large or too small for `T` and would turn into infinity or zero.
pub(super) fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let digits = text.split(['e', 'E']).next()?;
    let is_ordinary = digits.contains(|digit| ('1'..='9').contains(&digit));
    let is_lost = |number: f64| is_ordinary && (number.is_infinite() || number == 0.0);
    text.parse()
        .ok()
        .filter(|&number: &T| !is_lost(number.into()))
}

/// `X`, `X,Y` or `X,Y,Z`. What is left out is 1.
pub(super) fn dimensions(text: &str) -> Result<[u32; 3]> {
    let mut dimensions = [1; 3];
    let mut parts = text.split(',');
    for (dimension, part) in dimensions.iter_mut().zip(&mut parts) {
        let parsed = whole(part.trim()).filter(|&count| count > 0);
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
    fn whole_numbers_may_have_an_exponent() {
        assert_eq!(
            [count("1e9").ok(), count("2.5E3").ok()],
            [Some(1_000_000_000), Some(2_500)]
        );
        assert_eq!(count("18446744073709551615").unwrap(), u64::MAX);
        assert_eq!(bytes::<u64>("1e9").unwrap(), 1_000_000_000);
        for bad in ["1.5", "-1e3", "1e20", "1e99", "inf", "NaN", ""] {
            assert!(count(bad).is_err(), "{bad}");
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
