use cpp_demangle::{DemangleOptions, Symbol};

/// A kernel's name as its C++ source has it, with namespaces and template arguments but without
/// parameters. A symbol that is not mangled comes back as it is.
///
/// ```
/// use gputick_core::demangle;
///
/// assert_eq!(demangle("_ZN4blas4gemmIfLi16EEEvPKT_"), "blas::gemm<float, 16>");
/// assert_eq!(demangle("vector_add"), "vector_add");
/// assert_eq!(demangle("f"), "f");
/// ```
pub fn demangle(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // Without this prefix, a short name such as `f` would read as a mangled type.
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok());
    let name = parsed
        .flatten()
        .and_then(|parsed| parsed.demangle_with_options(&options).ok());
    name.unwrap_or_else(|| symbol.to_owned())
}
