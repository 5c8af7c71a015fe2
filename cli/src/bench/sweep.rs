//! Turns the options into the launches that are to be compared.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use gputick::compute::LaunchShape;
use itertools::{Itertools, iproduct};

use super::args::Args;
use super::argument::Argument;
use super::number;

const MAX_LAUNCHES: usize = 10_000;

/// `NAME=A,B`, from `--size` or `--vary`.
#[derive(Clone, Debug)]
pub(super) struct Variable {
    name: String,
    values: Vec<String>,
}

impl Variable {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let (name, values) =
            (text.split_once('=')).context("give a name and values, as in n=8,16")?;
        let is_name = name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|each| each.is_alphanumeric() || each == '_');
        ensure!(is_name, "{name:?} is not a name such as n or tile_x");
        let values: Vec<_> = values
            .split(',')
            .map(|value| value.trim().to_owned())
            .collect();
        ensure!(!values.contains(&String::new()), "a value is missing");
        Ok(Self {
            name: name.into(),
            values,
        })
    }
}

/// The launches that compete with each other: those of one size.
pub(super) struct Group {
    /// As in `n=1024`. It is empty without `--size`.
    pub(super) size: String,
    pub(super) requests: Vec<Request>,
}

/// One launch, as the options describe it.
pub(super) struct Request {
    pub(super) file: PathBuf,
    pub(super) kernel: Option<String>,
    pub(super) shape: LaunchShape,
    pub(super) arguments: Vec<Argument>,
    pub(super) bytes: Option<u64>,
    pub(super) flops: Option<u64>,
    /// What tells it from the others besides its kernel, as in `tile=16 n=1024`.
    pub(super) label: String,
}

/// One value for each of some variables.
type Values<'a> = [(&'a str, &'a str)];

/// Every combination of the files, kernels, launch shapes and variables.
pub(super) fn expand(args: &Args) -> Result<Vec<Group>> {
    let variables = || args.vary.iter().chain(&args.size);
    if let Some(name) = variables()
        .map(|variable| &variable.name)
        .duplicates()
        .next()
    {
        bail!("the variable {name} is given twice");
    }
    let shapes = shapes(args)?;
    let kernels = args.kernels.iter().map(Some).pad_using(1, |_| None);
    let counts = [args.files.len(), kernels.len(), shapes.len()].into_iter();
    let counts = counts.chain(variables().map(|variable| variable.values.len()));
    ensure!(
        counts.fold(1, usize::saturating_mul) <= MAX_LAUNCHES,
        "the sweep has more than {MAX_LAUNCHES} combinations"
    );

    let (mut groups, mut used) = (Vec::new(), HashSet::new());
    for size in combinations(&args.size) {
        let mut requests = Vec::new();
        let all = iproduct!(
            &args.files,
            kernels.clone(),
            &shapes,
            combinations(&args.vary)
        );
        for (file, kernel, &(grid, block), varied) in all {
            let values = [varied, size.clone()].concat();
            let mut filler = Filler {
                values: &values,
                used: &mut used,
            };
            let as_text = |text: &str| Ok(text.to_owned());
            let label = [
                (args.files.len() > 1).then(|| format!("file={}", file.display())),
                (shapes.len() > 1).then(|| format!("grid={grid} block={block}")),
                (!values.is_empty()).then(|| describe(&values)),
            ];
            requests.push(Request {
                file: match file.to_str() {
                    Some(text) => filler.option("FILE", text, as_text)?.into(),
                    None => file.clone(),
                },
                kernel: kernel
                    .map(|name| filler.option("--kernel", name, as_text))
                    .transpose()?,
                shape: LaunchShape {
                    grid: filler.option("--grid", grid, number::dimensions)?,
                    block: filler.option("--block", block, number::dimensions)?,
                    shared_bytes: filler.option("--shared", &args.shared, number::bytes)?,
                },
                arguments: (args.arguments.iter())
                    .map(|text| filler.option("--arg", text, Argument::parse))
                    .try_collect()?,
                bytes: (args.bytes.as_ref())
                    .map(|text| filler.option("--bytes", text, number::bytes))
                    .transpose()?,
                flops: (args.flops.as_ref())
                    .map(|text| filler.option("--flops", text, number::count))
                    .transpose()?,
                label: label.into_iter().flatten().join(" "),
            });
        }
        groups.push(Group {
            size: describe(&size),
            requests,
        });
    }
    if let Some(Variable { name, .. }) =
        variables().find(|variable| !used.contains(&*variable.name))
    {
        bail!("no option uses the variable {name}; write {{{name}}} where its values go");
    }
    Ok(groups)
}

/// The grids and blocks, in pairs. One that is given once goes with each of the others.
fn shapes(args: &Args) -> Result<Vec<(&String, &String)>> {
    let (grids, blocks) = (&args.grids, &args.blocks);
    if grids.len() == blocks.len() {
        return Ok(grids.iter().zip(blocks).collect());
    }
    ensure!(
        grids.len() == 1 || blocks.len() == 1,
        "give --grid and --block equally often, or one of them once"
    );
    Ok(iproduct!(grids, blocks).collect())
}

fn combinations(variables: &[Variable]) -> Vec<Vec<(&str, &str)>> {
    let each = variables.iter().map(|Variable { name, values }| {
        values.iter().map(|value| (name.as_str(), value.as_str()))
    });
    each.multi_cartesian_product().collect()
}

fn describe(values: &Values<'_>) -> String {
    (values.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

/// Fills in `{…}`, and notes which variables were used.
struct Filler<'a, 'args> {
    values: &'a Values<'args>,
    used: &'a mut HashSet<&'args str>,
}

impl<'args> Filler<'_, 'args> {
    fn option<T>(
        &mut self,
        name: &str,
        text: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<T> {
        let parsed = self.fill(text).and_then(|filled| parse(&filled));
        parsed.with_context(|| format!("invalid value {text:?} for {name}"))
    }

    fn fill(&mut self, mut text: &str) -> Result<String> {
        let mut filled = String::new();
        // With no variables, a brace in a file's name is only a brace.
        while let Some((before, rest)) = text.split_once('{').filter(|_| !self.values.is_empty()) {
            let (expression, after) = rest.split_once('}').context("a { has no }")?;
            filled += before;
            filled += &match self.value(expression) {
                Some(value) => value.to_owned(),
                None => self.product(expression)?.to_string(),
            };
            text = after;
        }
        Ok(filled + text)
    }

    /// Factors with `*` or `/` between them, from left to right. A grid must cover its data, so
    /// division rounds up.
    fn product(&mut self, expression: &str) -> Result<u64> {
        let operators = "*"
            .chars()
            .chain(expression.chars().filter(|each| "*/".contains(*each)));
        let mut product = 1_u64;
        for (operator, factor) in operators.zip(expression.split(['*', '/'])) {
            let factor = self.value(factor).unwrap_or(factor.trim());
            let factor: u64 = (number::bytes(factor).ok())
                .filter(|_| !factor.contains('.') || factor.contains(char::is_alphabetic))
                .with_context(|| format!("{factor:?} is neither a variable nor a whole number"))?;
            ensure!(operator == '*' || factor > 0, "it divides by zero");
            product = match operator {
                '*' => product
                    .checked_mul(factor)
                    .context("the product is too large")?,
                _ => product.div_ceil(factor),
            };
        }
        Ok(product)
    }

    fn value(&mut self, name: &str) -> Option<&'args str> {
        let &(name, value) = self
            .values
            .iter()
            .find(|(known, _)| *known == name.trim())?;
        self.used.insert(name);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn sweep(options: &str) -> Result<Vec<Group>> {
        #[derive(Parser)]
        struct Command {
            #[command(flatten)]
            args: Args,
        }
        expand(&Command::try_parse_from(format!("bench {options}").split(' '))?.args)
    }

    #[test]
    fn each_size_gets_every_combination_of_the_rest() {
        let groups = sweep(
            "{tile}.ptx --size n=100,1e3 --vary tile=8,16 --kernel a<{tile}> --kernel b \
             --grid {n/tile},2 --block {tile} --arg u32:{n} --flops {2*n*n}",
        )
        .unwrap();
        assert_eq!(
            groups.iter().map(|group| &group.size).collect_vec(),
            ["n=100", "n=1e3"]
        );
        assert_eq!(groups[1].requests.len(), 4);
        let request = &groups[1].requests[1];
        assert_eq!(
            (request.file.to_str(), request.kernel.as_deref()),
            (Some("16.ptx"), Some("a<16>"))
        );
        assert_eq!(
            (request.shape.grid, request.shape.block),
            ([63, 2, 1], [16, 1, 1])
        );
        assert_eq!(request.arguments, [Argument::parse("u32:1000").unwrap()]);
        assert_eq!(
            (request.flops, &*request.label),
            (Some(2_000_000), "tile=16 n=1e3")
        );
    }

    #[test]
    fn repeated_grids_and_blocks_pair_up() {
        let labels = |options| {
            let requests = sweep(options).unwrap().remove(0).requests;
            requests.into_iter().map(|request| request.label).join("; ")
        };
        assert_eq!(
            labels("a --grid 4 --block 64 --grid 2 --block 128"),
            "grid=4 block=64; grid=2 block=128"
        );
        assert_eq!(
            labels("a --grid 4 --block 1 --block 2"),
            "grid=4 block=1; grid=4 block=2"
        );
        assert_eq!(labels("a {b} --grid 4 --block 1"), "file=a; file={b}");
    }

    #[test]
    fn a_mistake_in_a_sweep_is_named() {
        let huge = format!(
            "--vary a={0} --vary b={0} --grid {{a}}",
            (1..=101).join(",")
        );
        for (options, words) in [
            ("--vary n=1 --grid 1", "no option uses the variable n"),
            ("--vary n=1 --size n=2 --grid {n}", "n is given twice"),
            ("--vary n=1 --grid {m}", "\"m\" is neither a variable"),
            ("--vary n=4 --grid {1.5*n}", "nor a whole number"),
            ("--vary n=1 --grid {n", "a { has no }"),
            ("--vary n=0 --grid {1/n}", "divides by zero"),
            ("--vary n=1e10 --grid {n*n}", "too large"),
            ("--vary n=1,,2 --grid {n}", "a value is missing"),
            ("--grid 1 --grid 2 --grid 3 --block 2", "equally often"),
            (&huge, "more than 10000"),
        ] {
            let error = sweep(&format!("a --block 1 {options}")).err().unwrap();
            assert!(format!("{error:#}").contains(words), "{error:#}");
        }
    }
}
