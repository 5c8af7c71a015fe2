//! Keeps names with ids in them from using up the series that other names need.
//!
//! A recorder never forgets a series, so room cannot be won back. Instead, names that differ only
//! in their numbers share a *pattern*, and no pattern may take more than a part of the room that is
//! left. Names past that are added up under the pattern itself, such as `request *`.

use foldhash::HashMap;

const MAX_SERIES: usize = 1 << 14;

/// The name under which names are added up when even their patterns are too many.
const OTHER: &str = "(other)";

#[derive(Debug, Default)]
pub(super) struct Quota {
    /// How many series have each pattern of track, and within it each pattern of label.
    taken: HashMap<String, HashMap<String, usize>>,
}

impl Quota {
    /// The track and label under which to report a pair that has no series, while `in_use` exist.
    pub(super) fn name(&mut self, track: &str, label: &str, in_use: usize) -> (String, String) {
        let room = MAX_SERIES.saturating_sub(in_use);
        let (track_pattern, label_pattern) = (pattern(track), pattern(label));
        if room == 0 && !self.taken.contains_key(&track_pattern) {
            return (OTHER.into(), OTHER.into());
        }
        let patterns = self.taken.entry(track_pattern.clone()).or_default();
        if patterns.len() >= room && !patterns.contains_key(&label_pattern) {
            return (track_pattern, OTHER.into());
        }
        let taken = patterns.entry(label_pattern.clone()).or_default();
        if *taken * 2 >= room {
            return (track_pattern, label_pattern);
        }
        *taken += 1;
        (track.into(), label.into())
    }
}

/// `name` with a `*` for each word that has a digit in it.
fn pattern(name: &str) -> String {
    let is_separator = |character: char| !character.is_alphanumeric();
    let mut pattern = String::new();
    for piece in name.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_id = word.contains(|character: char| character.is_ascii_digit());
        pattern += if is_id { "*" } else { word };
        pattern += &piece[word.len()..];
    }
    pattern
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// A name of its own for each number, with no digit to give it away.
    fn letters(number: usize) -> String {
        let digits = number.to_string().into_bytes();
        digits.iter().map(|digit| char::from(digit + 49)).collect()
    }

    /// Offers 100,000 names, and then one more. Gives how that one is reported.
    fn after_flood(flood: impl Fn(usize) -> (String, String), track: &str) -> (String, String) {
        let (mut quota, mut series) = (Quota::default(), HashSet::new());
        for (track, label) in (0..100_000).map(flood) {
            series.insert(quota.name(&track, &label, series.len()));
        }
        assert!(series.len() <= MAX_SERIES + 1, "{}", series.len());
        quota.name(track, "later", series.len())
    }

    #[test]
    fn floods_leave_room_for_other_names() {
        let own = |track: &str| (track.to_owned(), "later".to_owned());
        let tracks = |id| (format!("session {id}"), "step".into());
        assert_eq!(after_flood(tracks, "main"), own("main"));
        let many_kinds = |id| ("main".into(), format!("{} {id}", letters(id % 50)));
        assert_eq!(after_flood(many_kinds, "main"), own("main"));
        let patternless = |id| ("main".into(), letters(id));
        assert_eq!(after_flood(patternless, "copy"), own("copy"));
    }

    #[test]
    fn series_are_bounded_whatever_the_names() {
        let patternless_tracks = |id| (letters(id), "step".into());
        let reported = after_flood(patternless_tracks, "main");
        assert_eq!(reported, (OTHER.into(), OTHER.into()));
    }
}
