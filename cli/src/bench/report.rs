//! The results as text, JSON or CSV.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use gputick::DeviceInfo;
use gputick::bench::{BaselineCheck, Change, Comparison, Measurement, Stop, Verdict};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::Args;
use super::histogram::histogram;
use crate::output;

/// The candidates of one size.
pub(super) struct Ranking<'a> {
    pub(super) size: &'a str,
    pub(super) comparison: Comparison<anyhow::Error>,
}

pub(super) struct Report<'a> {
    pub(super) device: &'a DeviceInfo,
    /// The step of the device's clock.
    pub(super) tick: Duration,
    pub(super) rankings: &'a [Ranking<'a>],
    pub(super) check: Option<&'a BaselineCheck>,
}

#[derive(Serialize)]
struct CsvRow<'a> {
    size: &'a str,
    candidate: String,
    place: Option<usize>,
    net_ns: Option<u128>,
    uncertainty_ns: Option<u128>,
    ratio: Option<f64>,
    bytes_per_second: Option<f64>,
    flops_per_second: Option<f64>,
    verdict: Verdict,
    stop: Option<Stop>,
    saved_ns: Option<u64>,
    change: Option<Change>,
    remarks: String,
}

impl Report<'_> {
    pub(super) fn print(&self, args: &Args) -> Result<()> {
        if args.csv {
            output::print(self.csv()?.trim_end_matches('\n'))?;
            // A result that is missing has no row.
            self.check
                .filter(|check| !check.passed())
                .inspect(|check| output::note(format_args!("\n{check}")));
            return Ok(());
        }
        let is_sweep = !(args.size.is_empty() && args.vary.is_empty());
        let only = match self.rankings {
            [Ranking { comparison, .. }] if !is_sweep && comparison.ranking().len() == 1 => {
                comparison.measurement(0)
            }
            _ => None,
        };
        if args.json {
            output::print_json(self.device, self.json(only))
        } else {
            output::print(self.text(only))
        }
    }

    fn text(&self, only: Option<&Measurement>) -> String {
        let results = match only {
            Some(time) => format!("{time}\n\n{}", histogram(time, self.tick)),
            None => (self.rankings.iter())
                .map(|Ranking { size, comparison }| {
                    format!("{}\n{comparison}", output::printable(size))
                })
                .map(|table| table.trim_start_matches('\n').to_owned())
                .join("\n\n"),
        };
        let check = self.check.map(|check| format!("\n\n{check}"));
        format!(
            "{}\n{results}{}",
            output::heading([self.device]),
            check.unwrap_or_default()
        )
    }

    fn json(&self, only: Option<&Measurement>) -> Value {
        let mut json = if let Some(time) = only {
            let mut json = json!(time);
            json["kernel"] = json!(time.name);
            // Every command's JSON begins with this field.
            json.as_object_mut()
                .map(|fields| fields.remove("simulated"));
            json
        } else {
            let rankings = self.rankings.iter().map(|Ranking { size, comparison }| {
                json!({"size": size, "candidates": comparison.ranking()})
            });
            json!({"rankings": rankings.collect_vec()})
        };
        json["device"] = json!(self.device.name);
        if let Some(check) = self.check {
            json["baseline"] = json!(check);
        }
        json
    }

    fn csv(&self) -> Result<String> {
        let checked = self.check.iter().flat_map(|check| check.results());
        let checked: HashMap<_, _> = checked
            .rev()
            .map(|result| (&*result.name, result))
            .collect();
        let mut table = csv::Writer::from_writer(Vec::new());
        for Ranking { size, comparison } in self.rankings {
            for standing in comparison.ranking() {
                let (time, checked) = (standing.outcome.ok(), checked.get(standing.name));
                table.serialize(CsvRow {
                    size,
                    candidate: cell(standing.name),
                    place: standing.place,
                    net_ns: time.map(|time| time.net.as_nanos()),
                    uncertainty_ns: time.map(|time| time.uncertainty().as_nanos()),
                    ratio: standing.ratio,
                    bytes_per_second: time.and_then(Measurement::bytes_per_second),
                    flops_per_second: time.and_then(Measurement::operations_per_second),
                    verdict: standing.verdict,
                    stop: time.map(|time| time.stop),
                    saved_ns: checked.and_then(|result| result.saved_ns),
                    change: checked.map(|result| result.change),
                    remarks: cell(&match standing.outcome {
                        Ok(time) => time.warnings.iter().join(". "),
                        Err(error) => format!("{error:#}"),
                    }),
                })?;
            }
        }
        Ok(output::printable(&String::from_utf8(table.into_inner()?)?))
    }
}

/// `text`, in a form that a spreadsheet does not take for a formula.
fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

#[cfg(test)]
mod tests {
    use gputick::bench::{Baseline, Candidate};
    use gputick::mock::{Config, MockStream, Simulator};
    use gputick::{Bench, Stream};

    use super::*;

    #[test]
    fn csv_has_a_row_for_each_candidate_and_keeps_text_as_text() -> Result<()> {
        let mut bench = Bench::new(&Simulator::new(Config::ideal()).context(0)?)?;
        let spin = |stream: &MockStream| Ok(stream.spin(Duration::from_micros(10))?);
        let comparison = bench.compare(&mut [
            Candidate::new("=cmd()", |_| anyhow::bail!("@no\x1b")),
            Candidate::new("gemm<8, 2>", spin),
        ]);
        let comparison = comparison.ok().unwrap();
        let device = bench.device();
        let check = Baseline::new(device, comparison.measurements())?
            .check(device, comparison.measurements())?;
        let report = Report {
            device,
            tick: Duration::ZERO,
            rankings: &[Ranking {
                size: "n=1",
                comparison,
            }],
            check: Some(&check),
        };
        let expected = r#"n=1,"gemm<8, 2>",1,10000,0,1.0,,,indistinguishable,precise,10000,same,
n=1,'=cmd(),,,,,,,failed,,,,'@no\u{1b}
"#;
        assert_eq!(report.csv()?.split_once('\n').unwrap().1, expected);
        Ok(())
    }
}
