//! Modules. Nothing is compiled: a module is the list of kernels that its source text declares.

use std::ffi::{CStr, CString, c_char, c_uint, c_void};
use std::sync::Arc;

use gputick_mock::driver::{ClockKernel, ContextId};
use slotmap::SlotMap;

use crate::kernel::Emulation;
use crate::{Handle, Machine, NodeKind, Out, Result, Status, Vendor, put};

const INVALID_SOURCE: Status = Status(218);
const MAX_BLOCK_THREADS: u64 = 1024;

slotmap::new_key_type! {
    struct ModuleId;
    struct FunctionId;
}

/// A kernel, as source text declares it.
#[derive(Debug)]
pub struct Declaration {
    name: CString,
    parameters: String,
    emulation: Emulation,
}

#[derive(Debug)]
struct Function {
    declaration: Declaration,
    module: ModuleId,
    context: ContextId,
}

#[derive(Debug, Default)]
pub(crate) struct Modules {
    modules: SlotMap<ModuleId, ContextId>,
    functions: SlotMap<FunctionId, Arc<Function>>,
}

impl Modules {
    pub(crate) fn len(&self) -> usize {
        self.modules.len()
    }

    pub(crate) fn unload_all(&mut self, context: ContextId) {
        self.modules.retain(|_, owner| *owner != context);
        self.functions
            .retain(|_, function| function.context != context);
    }
}

/// The arguments of a kernel launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The kernel.
    pub function: Handle,
    /// Blocks in each dimension.
    pub grid: [c_uint; 3],
    /// Threads of a block in each dimension.
    pub block: [c_uint; 3],
    /// Dynamic shared memory of a block.
    pub shared_bytes: c_uint,
    /// The stream.
    pub stream: Handle,
    /// A pointer to each argument.
    pub arguments: *const *const c_void,
}

impl Launch {
    /// The most dynamic shared memory that a block can have.
    pub const MAX_SHARED_BYTES: c_uint = 227 << 10;
}

/// The kernels that `source` declares, or the complaint that a compiler's log would hold.
pub fn check_source(vendor: Vendor, source: &str) -> std::result::Result<Vec<Declaration>, String> {
    let keyword = match vendor {
        Vendor::Cuda => ".entry",
        Vendor::Hip => "__global__ void",
    };
    if !source.contains(keyword) {
        return Err("error: the source declares no kernel".to_owned());
    }
    let declare = |text: &str| {
        let mut parts = text.split(['(', ')']).map(str::trim);
        let name = parts.next().unwrap_or_default();
        let unknown = || format!("error: the simulated driver cannot run a kernel called {name:?}");
        Ok(Declaration {
            emulation: Emulation::of(name).ok_or_else(unknown)?,
            name: CString::new(name).map_err(|_| unknown())?,
            parameters: parts.next().unwrap_or_default().to_owned(),
        })
    };
    source.split(keyword).skip(1).map(declare).collect()
}

impl Machine {
    /// Waits for the device, loads source text into the current context, and tells `log` why if that fails.
    ///
    /// # Safety
    /// `image` ends in NUL.
    pub unsafe fn load_module(
        &self,
        out: Out<'_, Handle>,
        image: *const c_char,
        log: impl FnOnce(&str),
    ) -> Result<()> {
        let context = self.current_outside_capture()?;
        self.driver().wait_until_idle(context)?;
        // SAFETY: the caller vouches for the image.
        let source = unsafe { CStr::from_ptr(image) }.to_string_lossy();
        let kernels = check_source(self.vendor, &source).map_err(|complaint| {
            log(&complaint);
            INVALID_SOURCE
        })?;
        let mut loaded = self.modules.lock();
        let module = loaded.modules.insert(context);
        for declaration in kernels {
            loaded.functions.insert(Arc::new(Function {
                declaration,
                module,
                context,
            }));
        }
        put(out, Handle::of(module))
    }

    /// Unloads a module. CUDA waits for the device first.
    pub fn unload_module(&self, module: Handle) -> Result<()> {
        let context = self.current_outside_capture()?;
        if self.vendor == Vendor::Cuda {
            self.driver().wait_until_idle(context)?;
        }
        let (module, mut loaded) = (module.key()?, self.modules.lock());
        loaded
            .modules
            .remove(module)
            .ok_or(Status::INVALID_HANDLE)?;
        loaded
            .functions
            .retain(|_, function| function.module != module);
        Ok(())
    }

    /// A module's kernels.
    pub fn functions(&self, module: Handle) -> Result<Vec<Handle>> {
        let (module, loaded) = (module.key()?, self.modules.lock());
        loaded.modules.get(module).ok_or(Status::INVALID_HANDLE)?;
        let own = loaded
            .functions
            .iter()
            .filter(|(_, function)| function.module == module);
        Ok(own.map(|(id, _)| Handle::of(id)).collect())
    }

    /// Finds a kernel by its name.
    ///
    /// # Safety
    /// `name` ends in NUL.
    pub unsafe fn find_function(
        &self,
        out: Out<'_, Handle>,
        module: Handle,
        name: *const c_char,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the name.
        let name = unsafe { CStr::from_ptr(name) };
        let is_named = |&handle: &Handle| {
            self.function(handle)
                .is_ok_and(|it| *it.declaration.name == *name)
        };
        put(
            out,
            self.functions(module)?
                .into_iter()
                .find(is_named)
                .ok_or(Self::NOT_FOUND)?,
        )
    }

    /// A kernel's name, which lives as long as its module.
    pub fn function_name(&self, function: Handle) -> Result<*const c_char> {
        Ok(self.function(function)?.declaration.name.as_ptr())
    }

    /// The size of each scalar parameter of a PTX kernel.
    pub fn parameter_sizes(&self, function: Handle) -> Result<Vec<usize>> {
        let function = self.function(function)?;
        let list = &function.declaration.parameters;
        let sizes = list.split(".param").skip(1).map(|parameter| {
            // The type is a dot, a letter and a number of bits, as in `.u64`.
            let bits = parameter.split_whitespace().next()?.get(2..)?;
            bits.parse().ok().map(|bits: usize| bits / 8)
        });
        sizes.collect::<Option<_>>().ok_or(Status::NOT_SUPPORTED)
    }

    /// Enqueues a kernel.
    ///
    /// # Safety
    /// The arguments are those that the kernel takes.
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        let function = self.function(launch.function)?;
        let count = |sizes: [c_uint; 3]| {
            sizes
                .into_iter()
                .map(u64::from)
                .fold(1, u64::saturating_mul)
        };
        let (blocks, threads) = (count(launch.grid), count(launch.block));
        if blocks == 0
            || !(1..=MAX_BLOCK_THREADS).contains(&threads)
            || launch.shared_bytes > Launch::MAX_SHARED_BYTES
        {
            return Err(Status::INVALID_VALUE);
        }
        if self.stream_context(launch.stream)? != function.context {
            return Err(Status::INVALID_HANDLE);
        }
        let stream = self.stream(launch.stream)?;
        self.note_launch(stream);
        // SAFETY: the caller's promise is the same.
        unsafe {
            self.emulate(
                function.declaration.emulation,
                stream,
                blocks.saturating_mul(threads) as usize,
                launch.arguments,
            )
        }?;
        self.describe_last_node(stream, || NodeKind::Kernel {
            symbol: Some(function.declaration.name.to_string_lossy().into_owned()),
            grid: launch.grid,
            block: launch.block,
        })
    }

    /// The kernel, grid and block of a graph's node.
    pub fn kernel_of_node(&self, node: Handle) -> Result<(Handle, [c_uint; 3], [c_uint; 3])> {
        let NodeKind::Kernel {
            symbol,
            grid,
            block,
        } = self.node_kind(node)?
        else {
            return Err(Status::INVALID_VALUE);
        };
        let loaded = self.modules.lock();
        let mut functions = loaded.functions.iter();
        let named =
            functions.find(|(_, it)| it.declaration.name.to_str().ok() == symbol.as_deref());
        Ok((
            Handle::of(named.ok_or(Status::INVALID_HANDLE)?.0),
            grid,
            block,
        ))
    }

    /// The stamp that a launch would run. No other kernel can be added to a graph by hand.
    ///
    /// # Safety
    /// The launch's arguments point to what its kernel takes.
    pub(crate) unsafe fn stamp_of(&self, launch: Launch) -> Result<Arc<dyn ClockKernel>> {
        let Emulation::Stamp(form) = self.function(launch.function)?.declaration.emulation else {
            return Err(Status::NOT_SUPPORTED);
        };
        // SAFETY: a stamp takes six words.
        let word = |index| unsafe {
            (*launch.arguments.add(index))
                .cast::<u64>()
                .read_unaligned()
        };
        Ok(Arc::new(self.stamp(form, std::array::from_fn(word))?))
    }

    fn function(&self, function: Handle) -> Result<Arc<Function>> {
        let loaded = self.modules.lock();
        loaded
            .functions
            .get(function.key()?)
            .cloned()
            .ok_or(Status::INVALID_HANDLE)
    }
}
