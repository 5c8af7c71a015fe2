//! Finds kernels by the names that their source gives them.

use gputick::demangle;

/// The `symbols` that `wanted` names: one exactly, or else all that have this name in the source.
/// Namespaces may be left out, and so may all the template arguments.
pub(super) fn matching<'a>(symbols: &'a [String], wanted: &str) -> Vec<&'a String> {
    let (source, is_instance) = (as_written(wanted), wanted.contains('<'));
    let name = |symbol: &str| {
        let mut name = as_written(&demangle(symbol));
        name.truncate(
            name.find('<')
                .filter(|_| !is_instance)
                .unwrap_or(name.len()),
        );
        name
    };
    let tests: [&dyn Fn(&String) -> bool; 3] = [
        &|symbol| symbol == wanted,
        &|symbol| name(symbol) == source,
        &|symbol| name(symbol).ends_with(&format!("::{source}")),
    ];
    let found = tests.map(|test| {
        symbols
            .iter()
            .filter(|symbol| test(symbol))
            .collect::<Vec<_>>()
    });
    found
        .into_iter()
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// `name` without spaces, and without the casts that demangling puts before template arguments.
fn as_written(name: &str) -> String {
    let parts = name
        .split('(')
        .map(|part| part.split_once(')').map_or(part, |(_, after)| after));
    parts.flat_map(str::split_whitespace).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_found_by_its_symbol_or_as_its_source_names_it() {
        let symbols = [
            "add",
            "_Z5scalePfj",
            "_ZN2ns5scaleEPf",
            "_ZN2ns4gemmIfLj16EEEvPT_",
            "_ZN2ns4gemmIfLj32EEEvPT_",
        ]
        .map(String::from);
        for (wanted, expected) in [
            ("add", &[0][..]),
            ("_Z5scalePfj", &[1]),
            ("scale", &[1]),
            ("ns::scale", &[2]),
            ("gemm", &[3, 4]),
            ("gemm<float,32>", &[4]),
            ("ns::gemm<float, 16>", &[3]),
            ("emm", &[]),
        ] {
            let expected: Vec<_> = expected.iter().map(|&index| &symbols[index]).collect();
            assert_eq!(matching(&symbols, wanted), expected, "{wanted}");
        }
    }
}
