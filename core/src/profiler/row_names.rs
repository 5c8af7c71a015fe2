//! Decides which names get rows of statistics, when there are more names than the limit allows.
//!
//! Too many names nearly always means ids in them. So names are grouped by their pattern, in which
//! each word with a digit is `#`. Past the limit, a pattern that already has many rows gets one more
//! for all the rest, such as `request #`, and other names still get their own from a reserve.
//!
//! A random id can have words with no digit, and so makes new patterns without end. Those names are
//! known by their length instead, and are kept from using the reserve up.

use std::borrow::Cow;

use foldhash::HashMap;

/// The row for names that fit nowhere else.
pub(super) const OTHER: &str = "(other)";

/// The reserve, one scope's part of it, and the rows that make a pattern a flood, as fractions of
/// the limit.
const RESERVE: usize = 4;
const RESERVE_OF_SCOPE: usize = 16;
const FLOOD: usize = 64;

#[derive(Default)]
pub(super) struct RowNames {
    rows: usize,
    /// By the pattern of the scope, which for a label is its track's name.
    scopes: HashMap<String, Scope>,
}

#[derive(Default)]
struct Scope {
    from_reserve: usize,
    rows_by_pattern: HashMap<String, usize>,
    /// By the length of the name that brought each in.
    patterns_by_length: HashMap<usize, usize>,
}

impl RowNames {
    /// The name of the row in which to count `name`, which has none of its own yet. Unless that row
    /// `exists`, the caller makes it.
    pub(super) fn choose<'a>(
        &mut self,
        scope: &str,
        name: &'a str,
        limit: usize,
        exists: impl Fn(&str) -> bool,
    ) -> Cow<'a, str> {
        let scope = self.scopes.entry(pattern_of(scope)).or_default();
        let pattern = pattern_of(name);
        if let Some(past_limit) = self.rows.checked_sub(limit) {
            let are_many = |count: Option<&usize>| count.is_some_and(|&it| it > limit / FLOOD);
            let is_flood = are_many(scope.rows_by_pattern.get(&pattern));
            let is_random = !is_flood && are_many(scope.patterns_by_length.get(&name.len()));
            let is_full =
                past_limit >= limit / RESERVE || scope.from_reserve >= limit / RESERVE_OF_SCOPE;
            if (is_flood || is_full) && exists(&pattern) {
                return pattern.into();
            } else if is_full || is_random {
                return OTHER.into();
            }
            scope.from_reserve += 1;
            if is_flood {
                self.rows += 1;
                return pattern.into();
            }
        }
        self.rows += 1;
        let alike = scope.rows_by_pattern.entry(pattern).or_default();
        *scope.patterns_by_length.entry(name.len()).or_default() += usize::from(*alike == 0);
        *alike += 1;
        name.into()
    }
}

fn pattern_of(name: &str) -> String {
    let is_separator = |character: char| !character.is_alphanumeric();
    let mut pattern = String::with_capacity(name.len());
    for piece in name.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        let is_id = word.contains(|character: char| character.is_ascii_digit());
        pattern.push_str(if is_id { "#" } else { word });
        pattern.push_str(&piece[word.len()..]);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_hides_each_word_that_has_a_digit() {
        for (name, pattern) in [
            ("attention", "attention"),
            ("request 17/step 3", "request #/step #"),
            ("job_9f3c-a1b2: 注意", "job_#-#: 注意"),
            ("", ""),
        ] {
            assert_eq!(pattern_of(name), pattern);
        }
    }
}
