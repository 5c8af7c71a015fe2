//! A comparison in order, and as a table.

use std::fmt;

use super::comparison::Outcome;
use super::measurement::micros;
use super::{BenchError, Comparison, Measurement, Verdict};

/// One line of a [ranking](Comparison::ranking).
#[derive(Debug)]
#[non_exhaustive]
pub struct Standing<'a, E> {
    /// The candidate's place in the list given.
    pub index: usize,
    /// Its name.
    pub name: &'a str,
    /// Its place in the ranking, from 1, unless it failed. Candidates share a place if they cannot
    /// be told from the first of them.
    pub place: Option<usize>,
    /// Its net time over the fastest's, unless it failed or that time is zero.
    pub ratio: Option<f64>,
    /// How it stands to the fastest.
    pub verdict: Verdict,
    /// Its time, or why it has none.
    pub outcome: Result<&'a Measurement, &'a BenchError<E>>,
}

impl<E> Comparison<E> {
    /// The candidates from the fastest to the slowest, and then those that failed.
    pub fn ranking(&self) -> Vec<Standing<'_, E>> {
        let net = |index| self.measurement(index).map(|measurement| measurement.net);
        let mut order: Vec<_> = (0..self.outcomes.len()).collect();
        order.sort_by_key(|&index| (index != self.fastest(), net(index).is_none(), net(index)));
        let best = net(self.fastest()).filter(|best| !best.is_zero());

        let (mut place, mut first_in_place) = (1, self.fastest());
        let standings = (1..).zip(order).map(|(position, index)| {
            if self.verdict(index, first_in_place) == Verdict::Slower {
                (place, first_in_place) = (position, index);
            }
            let (name, outcome) = match &self.outcomes[index] {
                Outcome::Timed(measurement, _) => (&measurement.name, Ok(&**measurement)),
                Outcome::Failed(name, error) => (name, Err(error)),
            };
            Standing {
                index,
                name,
                place: outcome.is_ok().then_some(place),
                ratio: (net(index).zip(best)).map(|(net, best)| net.div_duration_f64(best)),
                verdict: self.verdict(index, self.fastest()),
                outcome,
            }
        });
        standings.collect()
    }
}

/// Writes the ranking as a table, with each candidate's warnings or error below its line. Control
/// characters in names and errors are escaped.
impl<E: fmt::Display> fmt::Display for Comparison<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranking = self.ranking();
        let rates = |time: &Measurement| time.rates().collect::<Vec<_>>().join(", ");
        let rate_width = self.measurements().map(|time| rates(time).len()).max();
        let rate_width = rate_width.unwrap_or_default().max("rate".len());
        // Names come last, so that their width cannot upset the columns.
        let line = |[place, net, reach, ratio, rate, verdict, name]: [&str; 7]| {
            format!(
                "{place:>5} {net:>12} {reach:>9} {ratio:>8}  {rate:>rate_width$}  {verdict:7}  {name}"
            )
        };
        f.write_str(&line([
            "place",
            "net µs",
            "±",
            "ratio",
            "rate",
            "verdict",
            "candidate",
        ]))?;

        for (position, standing) in ranking.iter().enumerate() {
            let name = printable(standing.name);
            let time = match standing.outcome {
                Ok(time) => time,
                Err(error) => {
                    write!(f, "\n{}", line(["-", "-", "-", "-", "", "failed", &name]))?;
                    write!(f, "\n        error: {}", printable(&format!("{error:#}")))?;
                    continue;
                }
            };
            let mut neighbours = [position.wrapping_sub(1), position + 1].into_iter();
            let is_tied =
                neighbours.any(|at| ranking.get(at).is_some_and(|it| it.place == standing.place));
            let place = format!(
                "{}{}",
                if is_tied { "=" } else { "" },
                standing.place.unwrap_or_default()
            );
            let ratio = standing
                .ratio
                .map_or("-".into(), |ratio| format!("{ratio:.3}×"));
            let verdict = match standing.verdict {
                Verdict::Slower => "slower",
                _ if position == 0 && !is_tied => "best",
                _ => "tied",
            };
            let [net, reach] = [time.net, time.uncertainty()].map(micros);
            write!(
                f,
                "\n{}",
                line([&place, &net, &reach, &ratio, &rates(time), verdict, &name])
            )?;
            (time.warnings.iter())
                .try_for_each(|warning| write!(f, "\n        warning: {warning}"))?;
        }

        let Some(any) = self.measurements().next() else {
            return Ok(());
        };
        let (percent, millis) = (any.percent_confidence(), any.elapsed.as_secs_f64() * 1e3);
        let simulated = if any.simulated { " (simulated)" } else { "" };
        write!(
            f,
            "\n{}, at {percent}% confidence, in {millis:.1} ms{simulated}",
            any.mode
        )
    }
}

/// `text`, with what a terminal would act on spelled out.
pub(super) fn printable(text: &str) -> String {
    let parts = text.split_inclusive(['"', '\'']).map(|part| {
        let plain = part.trim_end_matches(['"', '\'']);
        format!("{}{}", plain.escape_debug(), &part[plain.len()..])
    });
    parts.collect()
}
