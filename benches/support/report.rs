//! What the benchmarks share: their options, their statistics, and their table or JSON.

#![allow(dead_code, reason = "each benchmark uses a part")]

use serde_json::json;

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The figures of one run. `--json` prints them as JSON; other arguments choose sections.
pub(crate) struct Report {
    subject: String,
    json: bool,
    wanted: Vec<String>,
    section: String,
    figures: Vec<serde_json::Value>,
}

impl Report {
    pub(crate) fn new(subject: impl Into<String>) -> Self {
        let (flags, wanted): (Vec<_>, _) = std::env::args()
            .skip(1)
            .partition(|argument| argument.starts_with("--"));
        let report = Self {
            subject: subject.into(),
            json: flags.iter().any(|flag| flag == "--json"),
            wanted,
            section: String::new(),
            figures: Vec::new(),
        };
        if !report.json {
            println!("{}", report.subject);
        }
        report
    }

    /// Starts a section, unless the arguments leave it out.
    pub(crate) fn section(&mut self, title: &str) -> bool {
        let wanted = self.wanted.is_empty() || self.wanted.iter().any(|word| title.contains(word));
        title.clone_into(&mut self.section);
        if wanted && !self.json {
            println!("\n{title}");
        }
        wanted
    }

    /// Adds a row of `(unit, value, the most that it should be)`.
    pub(crate) fn row(&mut self, name: &str, cells: &[(&str, f64, Option<f64>)]) {
        let mut line = vec![format!("  {name:<42}")];
        for &(unit, value, target) in cells {
            self.figures.push(json!({"section": self.section, "name": name, "unit": unit, "value": value, "target": target}));
            let verdict = match target {
                Some(target) if value <= target => format!(" (≤ {target})"),
                Some(target) => format!(" (MISSES {target})"),
                None => String::new(),
            };
            let digits = if value.abs() < 20.0 { 3 } else { 0 };
            let width = unit.chars().count() + 22;
            let cell = format!("{value:>8.digits$} {unit}{verdict}");
            line.push(format!("{cell:<width$}"));
        }
        if !self.json {
            println!("{}", line.concat().trim_end());
        }
    }

    pub(crate) fn finish(self) {
        if self.json {
            println!(
                "{}",
                json!({"subject": self.subject, "figures": self.figures})
            );
        }
    }
}

/// The value below which `share` of `values` lie.
pub(crate) fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub(crate) fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// How long `action` takes, in nanoseconds.
pub(crate) fn nanos_of(action: impl FnOnce()) -> f64 {
    let began = std::time::Instant::now();
    action();
    began.elapsed().as_nanos() as f64
}
