//! Snapshots as text. Names come last, so that their width cannot upset the columns.

use std::fmt;

use super::{Basis, Figure, PathRow, Row, Snapshot};

const HEADINGS: [&str; 12] = [
    "count",
    "timed",
    "total",
    "covered",
    "min",
    "p50",
    "p99",
    "max",
    "delay p50",
    "idle",
    "had work",
    "in max",
];
const WORK_LEGEND: &str = "covered: inside a span, working or not; had work: for at least this share of that; in max: of the longest span";
const BASIS_LEGEND: &str = "~ estimated from a sample; * of the timed spans only";
/// Deeper nodes are indented no further.
const DEEPEST_INDENT: usize = 40;

impl Basis {
    pub(super) fn mark(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::Estimated => "~",
            Self::Observed => "*",
        }
    }
}

fn time(figure: Option<Figure>) -> String {
    figure.map_or("-".into(), |figure| figure.to_string())
}

fn share(part: Option<Figure>, whole: Option<Figure>) -> String {
    match part.zip(whole) {
        Some((part, whole)) if whole.nanos > 0 => {
            let percent = (u128::from(part.nanos) * 100 / u128::from(whole.nanos)).min(100);
            format!("{}≥{percent}%", part.basis.mark())
        }
        _ => "-".into(),
    }
}

fn write_cells(f: &mut fmt::Formatter<'_>, cells: &[impl fmt::Display]) -> fmt::Result {
    cells.iter().try_for_each(|cell| write!(f, "{cell:>10} "))
}

fn is_inexact(figure: Option<Figure>) -> bool {
    figure.is_some_and(|figure| figure.basis != Basis::Exact)
}

impl Row {
    fn cells(&self) -> [String; HEADINGS.len()] {
        let is_estimate = self.total.is_some_and(|it| it.basis == Basis::Estimated);
        [
            self.count.to_string(),
            self.timed.to_string(),
            time(self.total),
            time(self.busy),
            time(self.min),
            time(self.duration.map(|duration| duration.p50)),
            time(self.duration.map(|duration| duration.p99)),
            time(self.max),
            time(self.queue_delay.map(|delay| delay.p50)),
            time(self.idle),
            share(
                self.proven_work,
                if is_estimate { self.total } else { self.busy },
            ),
            share(self.proven_work_of_max, self.max),
        ]
    }

    fn write_name(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.track, &self.label) {
            (_, Some(label)) => write!(f, "     {}", label.escape_debug()),
            (Some(track), None) => write!(f, "   {}", track.escape_debug()),
            (None, None) if self.device.simulated => write!(f, " {} (simulated)", self.device),
            (None, None) => write!(f, " {}", self.device),
        }?;
        if self.lost > 0 {
            write!(f, " ({} lost)", self.lost)?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_cells(f, &HEADINGS)?;
        writeln!(f, " device, track, label")?;
        for row in &self.rows {
            write_cells(f, &row.cells())?;
            row.write_name(f)?;
        }
        writeln!(f, "{WORK_LEGEND}")?;
        if self.rows.iter().any(|row| is_inexact(row.busy)) {
            writeln!(f, "{BASIS_LEGEND}")?;
        }
        if self.counts.skipped > 0 {
            writeln!(
                f,
                "skipped: in a graph capture, which has no row as nothing ran, or in a pause"
            )?;
        }
        write!(f, "{}", self.counts)
    }
}

impl Snapshot {
    /// Displays the [paths](Self::paths) as a tree, with each node's total and own time.
    pub fn tree(&self) -> impl fmt::Display {
        Tree(self)
    }
}

struct Tree<'a>(&'a Snapshot);

impl fmt::Display for Tree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_cells(f, &["timed", "total", "own"])?;
        write!(f, " path")?;
        for node in &self.0.paths {
            writeln!(f)?;
            write_cells(
                f,
                &[node.timed.to_string(), time(node.total), time(node.own)],
            )?;
            node.write_name(f)?;
        }
        if self.0.paths.iter().any(|node| is_inexact(node.own)) {
            write!(f, "\n{BASIS_LEGEND}")?;
        }
        match self.0.spans_without_path {
            0 => Ok(()),
            spans => write!(
                f,
                "\n{spans} spans are left out, as there are too many paths"
            ),
        }
    }
}

impl PathRow {
    fn write_name(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = 2 * self.depth.min(DEEPEST_INDENT);
        let unknown = if self.has_unknown_parent { "…/" } else { "" };
        write!(f, " {:indent$}{unknown}{}", "", self.label.escape_debug())?;
        if self.depth == 0 {
            let simulated = if self.device.simulated {
                ", simulated"
            } else {
                ""
            };
            write!(
                f,
                " ({}, {}{simulated})",
                self.track.escape_debug(),
                self.device
            )?;
        }
        Ok(())
    }
}
