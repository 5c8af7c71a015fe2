//! The kernel that the user named, with its arguments on the device.

use anyhow::{Context as _, Result, anyhow, bail};
use gputick::compute::{DeviceBuffer, HostBuffer, Kernel, LaunchShape, Module};
use gputick::{AnyContext, AnyStream, Context, Error, ErrorKind, Stream};

use super::argument::{self, Argument};
use super::file::KernelFile;
use crate::output;

/// Triton puts up to this many pointers to scratch memory after a kernel's own parameters.
/// Unless the kernel uses that memory, it passes null.
const MAX_TRITON_POINTERS: usize = 2;

pub(super) struct Launch {
    pub(super) name: String,
    kernel: Kernel,
    shape: LaunchShape,
    values: Vec<Vec<u8>>,
    _buffers: Vec<DeviceBuffer>,
    is_from_triton: bool,
}

impl Launch {
    pub(super) fn prepare(
        context: &AnyContext,
        file: &KernelFile,
        name: Option<&str>,
        shape: LaunchShape,
        arguments: &[Argument],
    ) -> Result<Self> {
        let in_file = || file.path.display().to_string();
        let module = load(context, file)?;
        let name = match name {
            Some(name) => name.to_owned(),
            None => only_kernel(&module).with_context(in_file)?,
        };
        let kernel = module.kernel(&name).with_context(in_file)?;

        let (mut arguments, is_from_triton) = (arguments.to_vec(), file.is_from_triton());
        match kernel.parameter_sizes() {
            Some(sizes) => {
                let hidden = hidden_pointers(sizes, &arguments, is_from_triton)
                    .with_context(|| format!("the arguments do not fit {name}"))?;
                if hidden > 0 {
                    output::note(format_args!(
                        "passing null for Triton's {hidden} hidden parameters"
                    ));
                    arguments.resize(sizes.len(), Argument::null());
                }
            }
            None => output::note(
                "the driver does not tell this kernel's parameters, so the arguments are not checked",
            ),
        }

        let mut buffers = Vec::new();
        let values = arguments.into_iter().map(|argument| match argument {
            Argument::Value(bytes) => Ok(bytes),
            Argument::Buffer { bytes, zeroed } => {
                let buffer = filled_buffer(context, bytes, zeroed)?;
                let address = buffer.address().to_ne_bytes().into();
                buffers.push(buffer);
                Ok(address)
            }
        });
        Ok(Self {
            name,
            kernel,
            shape,
            values: values.collect::<Result<_>>()?,
            _buffers: buffers,
            is_from_triton,
        })
    }

    pub(super) fn enqueue(&self, stream: &AnyStream) -> gputick::Result<()> {
        let arguments: Vec<_> = self.values.iter().map(Vec::as_slice).collect();
        // SAFETY: the user vouches for the kernel with these arguments, whose buffers are alive.
        unsafe { self.kernel.launch(stream, self.shape, &arguments) }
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
        let for_triton = if self.is_from_triton { for_triton } else { "" };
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

fn only_kernel(module: &Module) -> Result<String> {
    let mut names = module
        .kernel_names()
        .context("name the kernel with --kernel")?;
    match names.len() {
        0 => bail!("it has no kernels"),
        1 => Ok(names.remove(0)),
        _ => bail!("it has several kernels; choose one of {names:?} with --kernel"),
    }
}

/// Checks `arguments` against the parameters' `sizes`, and counts those that Triton would supply.
fn hidden_pointers(sizes: &[usize], arguments: &[Argument], is_from_triton: bool) -> Result<usize> {
    let given: Vec<_> = arguments.iter().map(Argument::parameter_size).collect();
    let missing = sizes.strip_prefix(&given[..]).filter(|missing| {
        missing.len()
            <= if is_from_triton {
                MAX_TRITON_POINTERS
            } else {
                0
            }
            && missing.iter().all(|&size| size == Argument::POINTER_BYTES)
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
