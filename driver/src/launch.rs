use std::ffi::c_void;

use gputick_core::{Error, ErrorKind, Result};

/// The size of a kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchShape {
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Dynamic shared memory of a block.
    pub shared_bytes: u32,
}

impl LaunchShape {
    /// `blocks` blocks of `threads` threads, in one dimension and with no dynamic shared memory.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
        }
    }

    /// Checks a launch, and hands `driver_call` a pointer to each argument's bytes.
    ///
    /// `parameter_sizes` are the kernel's, where they are known.
    pub(crate) fn launch(
        self,
        parameter_sizes: Option<&[usize]>,
        arguments: &[&[u8]],
        driver_call: impl FnOnce(&[*mut c_void]) -> Result<()>,
    ) -> Result<()> {
        let refusal = Error::new(ErrorKind::InvalidArgument, "launch a kernel");
        if self.grid.contains(&0) || self.block.contains(&0) {
            return Err(refusal.with_detail(format!("{self} has no threads")));
        }
        let given = || arguments.iter().map(|argument| argument.len());
        if let Some(wanted) = parameter_sizes
            && !given().eq(wanted.iter().copied())
        {
            let given: Vec<_> = given().collect();
            return Err(refusal.with_detail(format!(
                "it takes arguments of {wanted:?} bytes, and was given {given:?}"
            )));
        }
        let pointers: Vec<_> = arguments
            .iter()
            .map(|argument| argument.as_ptr().cast_mut().cast())
            .collect();
        driver_call(&pointers).map_err(|error| error.with_detail(self.to_string()))
    }
}

impl std::fmt::Display for LaunchShape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            grid,
            block,
            shared_bytes,
        } = self;
        write!(
            f,
            "grid {grid:?}, block {block:?}, {shared_bytes} shared bytes"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_launch_that_fits_reaches_the_driver() {
        let reaches = |shape: LaunchShape, sizes, arguments| {
            let mut reached = false;
            let outcome = shape.launch(sizes, arguments, |pointers| {
                reached = pointers.len() == arguments.len();
                Ok(())
            });
            assert_eq!(outcome.is_ok(), reached);
            reached
        };
        let one = LaunchShape::linear(1, 1);
        assert!(reaches(one, Some(&[8, 4]), &[&[0; 8], &[0; 4]]));
        assert!(reaches(one, None, &[&[0; 8]]));
        assert!(!reaches(one, Some(&[8, 4]), &[&[0; 8]]));
        assert!(!reaches(one, Some(&[8, 4]), &[&[0; 4], &[0; 8]]));
        assert!(!reaches(LaunchShape::linear(0, 1), None, &[]));
        assert!(!reaches(LaunchShape::linear(1, 0), None, &[]));
    }
}
