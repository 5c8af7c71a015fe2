//! The kernels that the user named, with their arguments on the device.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail};
use gputick::compute::{DeviceBuffer, HostBuffer, Kernel, Module};
use gputick::{AnyContext, AnyStream, Context, Error, ErrorKind, Stream, demangle};
use itertools::Itertools;

use super::argument::{self, Argument};
use super::file::KernelFile;
use super::kernel_name;
use super::sweep::Request;

/// Triton puts up to this many pointers to scratch memory after a kernel's own parameters.
/// Unless the kernel uses that memory, it passes null.
const MAX_TRITON_POINTERS: usize = 2;

/// A kernel under the name that the results show. If it could not be prepared, that is its result.
pub(super) struct Entrant<'a> {
    pub(super) name: String,
    pub(super) request: &'a Request,
    pub(super) launch: Result<Launch>,
}

pub(super) struct Launch {
    kernel: Kernel,
    values: Vec<Vec<u8>>,
    is_from_triton: bool,
}

/// Owns the modules and buffers that the launches of one ranking share.
pub(super) struct Loader<'a> {
    context: &'a AnyContext,
    modules: HashMap<&'a Path, Loaded>,
    /// By the argument's position, its size, and whether it is zeroed.
    buffers: HashMap<(usize, usize, bool), DeviceBuffer>,
    /// What the user should know about the launches.
    pub(super) notes: BTreeSet<String>,
}

struct Loaded {
    module: Module,
    /// An error where the driver cannot list the kernels.
    symbols: gputick::Result<Vec<String>>,
    is_from_triton: bool,
}

impl<'a> Loader<'a> {
    pub(super) fn new(context: &'a AnyContext) -> Self {
        Self {
            context,
            modules: HashMap::new(),
            buffers: HashMap::new(),
            notes: BTreeSet::new(),
        }
    }

    /// An entrant for each kernel of `file` that `request` names.
    pub(super) fn prepare(
        &mut self,
        file: &'a KernelFile,
        request: &'a Request,
    ) -> Vec<Entrant<'a>> {
        let entrant = |kernel: &str, launch| Entrant {
            name: format!("{kernel} {}", request.label).trim().to_owned(),
            request,
            launch,
        };
        let symbols = match self.find(file, request.kernel.as_deref()) {
            Ok(symbols) => symbols,
            Err(error) => {
                return vec![entrant(
                    request.kernel.as_deref().unwrap_or_default(),
                    Err(error),
                )];
            }
        };
        // Overloads share a name in the source, so only their symbols tell them apart.
        let names = symbols.iter().map(|symbol| demangle(symbol)).collect_vec();
        let names = if names.iter().all_unique() {
            &names
        } else {
            &symbols
        };
        (symbols.iter().zip(names))
            .map(|(symbol, name)| {
                entrant(name, self.launch(&file.path, symbol, &request.arguments))
            })
            .collect()
    }

    fn find(&mut self, file: &'a KernelFile, wanted: Option<&str>) -> Result<Vec<String>> {
        let loaded = match self.modules.entry(&file.path) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(place) => {
                let module = load(self.context, file)?;
                place.insert(Loaded {
                    symbols: module.kernel_names(),
                    is_from_triton: file.is_from_triton(),
                    module,
                })
            }
        };
        choose(&loaded.symbols, wanted).with_context(|| file.path.display().to_string())
    }

    fn launch(&mut self, file: &Path, symbol: &str, arguments: &[Argument]) -> Result<Launch> {
        let Loaded {
            ref module,
            is_from_triton,
            ..
        } = self.modules[file];
        let kernel = module
            .kernel(symbol)
            .with_context(|| file.display().to_string())?;
        let mut arguments = arguments.to_vec();
        if let Some(sizes) = kernel.parameter_sizes() {
            let hidden = hidden_pointers(sizes, &arguments, is_from_triton)
                .context("the arguments do not fit")?;
            if hidden > 0 {
                (self.notes).insert(format!(
                    "passing null for Triton's {hidden} hidden parameters"
                ));
                arguments.resize(sizes.len(), Argument::null());
            }
        } else {
            let note =
                "the driver does not tell a kernel's parameters, so the arguments are not checked";
            self.notes.insert(note.into());
        }

        let values = arguments
            .into_iter()
            .enumerate()
            .map(|(position, argument)| match argument {
                Argument::Value(bytes) => Ok(bytes),
                Argument::Buffer { bytes, zeroed } => {
                    let buffer = match self.buffers.entry((position, bytes, zeroed)) {
                        Entry::Occupied(buffer) => buffer.into_mut(),
                        Entry::Vacant(place) => {
                            place.insert(filled_buffer(self.context, bytes, zeroed)?)
                        }
                    };
                    Ok(buffer.address().to_ne_bytes().into())
                }
            });
        Ok(Launch {
            kernel,
            values: values.collect::<Result<_>>()?,
            is_from_triton,
        })
    }
}

impl Entrant<'_> {
    /// The [`Loader`] that made this must live until the launch ends.
    pub(super) fn enqueue(&self, stream: &AnyStream) -> Result<()> {
        let launch = self.launch.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let arguments: Vec<_> = launch.values.iter().map(Vec::as_slice).collect();
        // SAFETY: the user vouches for the kernel with these arguments, whose buffers are alive.
        unsafe { launch.kernel.launch(stream, self.request.shape, &arguments) }
            .map_err(|error| self.explain(&error))
    }

    /// `error`, which a run of this gave, in terms of the command's options.
    pub(super) fn explain(&self, error: &Error) -> anyhow::Error {
        let (advice, for_triton) = match error.kind() {
            ErrorKind::InvalidArgument => (
                "the device refused the launch size; check --grid, --block and --shared against \
                 its limits and the kernel's",
                "; a Triton kernel needs --block to be 32 × its num_warps",
            ),
            ErrorKind::DeviceLost => (
                "the kernel faulted; check its arguments, the buffers' sizes and --shared, and \
                 give `zeros:` for a buffer of indices",
                "; a Triton kernel needs --shared to be the `shared` of its metadata",
            ),
            ErrorKind::TimedOut => (
                "the kernel may never end; if it is only slow, raise --launch-limit",
                "",
            ),
            _ => return error.clone().into(),
        };
        let is_from_triton = self
            .launch
            .as_ref()
            .is_ok_and(|launch| launch.is_from_triton);
        let for_triton = if is_from_triton { for_triton } else { "" };
        with_advice(error, &format!("{advice}{for_triton}"))
    }
}

/// `error`, with `advice` in place of the library's, which is meant for programs.
fn with_advice(error: &Error, advice: &str) -> anyhow::Error {
    let detail = error.detail().map(|detail| format!("{detail}: "));
    let status = error.vendor().map(|status| format!(" [{status}]"));
    anyhow!(
        "{}{advice}{}",
        detail.unwrap_or_default(),
        status.unwrap_or_default()
    )
}

fn load(context: &AnyContext, file: &KernelFile) -> Result<Module> {
    // SAFETY: the user asked for this file to be run, and so vouches for it.
    let module = unsafe { Module::load(context, &file.image) }.map_err(|error| {
        if error.kind() != ErrorKind::InvalidArgument {
            return error.into();
        }
        let device = context.domain().device();
        let forms = match device.backend {
            "hip" => "a code object or HIP C++",
            _ => "PTX, a cubin or a fatbin",
        };
        let version = device.device_version.as_deref().unwrap_or("unknown");
        let advice =
            format!("give {forms} that is valid for {device}, whose architecture is {version}");
        with_advice(&error, &advice)
    });
    module.with_context(|| format!("cannot load {}", file.path.display()))
}

/// The symbols that `wanted` names, or else the only one.
fn choose(symbols: &gputick::Result<Vec<String>>, wanted: Option<&str>) -> Result<Vec<String>> {
    let symbols = match (symbols, wanted) {
        (Ok(symbols), _) => symbols,
        (Err(_), Some(symbol)) => return Ok(vec![symbol.into()]),
        (Err(error), None) => return Err(error.clone()).context("name the kernel with --kernel"),
    };
    let names = || {
        symbols
            .iter()
            .map(|symbol| demangle(symbol))
            .sorted()
            .collect_vec()
    };
    match (wanted, &symbols[..]) {
        (_, []) => bail!("it has no kernels"),
        (None, [_]) => Ok(symbols.clone()),
        (None, _) => bail!(
            "it has several kernels; choose among {:?} with --kernel",
            names()
        ),
        (Some(wanted), _) => match &kernel_name::matching(symbols, wanted)[..] {
            [] => bail!("it has no {wanted:?}, only {:?}", names()),
            found => Ok(found.iter().copied().cloned().collect()),
        },
    }
}

/// Checks `arguments` against the parameters' `sizes`, and counts those that Triton would supply.
fn hidden_pointers(sizes: &[usize], arguments: &[Argument], is_from_triton: bool) -> Result<usize> {
    let given: Vec<_> = arguments.iter().map(Argument::parameter_size).collect();
    let most = if is_from_triton {
        MAX_TRITON_POINTERS
    } else {
        0
    };
    let missing = sizes.strip_prefix(&given[..]).filter(|missing| {
        missing.len() <= most && missing.iter().all(|&size| size == Argument::POINTER_BYTES)
    });
    missing.map(<[_]>::len).with_context(|| {
        let hint = if is_from_triton {
            "; Triton's own pointers, which come last, may be left out"
        } else {
            ""
        };
        format!("its parameters have {sizes:?} bytes, and the arguments {given:?}{hint}")
    })
}

fn filled_buffer(context: &AnyContext, bytes: usize, zeroed: bool) -> Result<DeviceBuffer> {
    let buffer = DeviceBuffer::new(context, bytes)?;
    let mut staging = HostBuffer::new(context, bytes)?;
    if !zeroed {
        argument::fill(staging.contents()?);
    }
    let stream = context.create_stream()?;
    staging.upload(&stream, &buffer)?;
    stream.synchronize()?;
    Ok(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tritons_last_pointers_may_be_left_out() {
        let arguments = ["buf:8", "i32:1"].map(|text| Argument::parse(text).unwrap());
        let hidden =
            |sizes, is_from_triton| hidden_pointers(sizes, &arguments, is_from_triton).ok();
        assert_eq!(hidden(&[8, 4], false), Some(0));
        assert_eq!(hidden(&[8, 4, 8], false), None);
        assert_eq!(hidden(&[8, 4, 8], true), Some(1));
        assert_eq!(hidden(&[8, 4, 8, 8], true), Some(2));
        for sizes in [&[8][..], &[8, 8], &[8, 4, 4], &[8, 4, 8, 8, 8]] {
            assert_eq!(hidden(sizes, true), None, "{sizes:?}");
        }
    }
}
