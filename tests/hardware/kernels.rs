use gputick::compute::{DeviceBuffer, HostBuffer, LaunchShape, Module};
use gputick::{Context, ErrorKind, Result, Stream};

use crate::fixture::{Gpu, kind, millis};

#[test]
#[ignore = "needs a GPU"]
fn data_goes_up_through_a_kernel_and_down_on_two_streams() -> Result<()> {
    let gpu = Gpu::open()?;
    let (kernel, words) = (gpu.module()?.kernel("add")?, 1 << 16);
    let bytes = |first: u32| {
        (first..first + words)
            .flat_map(u32::to_ne_bytes)
            .collect::<Vec<_>>()
    };
    let device = DeviceBuffer::new(&gpu.context, 4 * words as usize)?;
    let mut host = HostBuffer::new(&gpu.context, 4 * words as usize)?;
    assert!(host.contents()?.iter().all(|&byte| byte == 0));
    host.contents()?.copy_from_slice(&bytes(0));

    host.upload(&gpu.stream, &device)?;
    gpu.stream.spin(millis(20))?;
    let arguments: [&[u8]; 2] = [&device.address().to_ne_bytes(), &7_u32.to_ne_bytes()];
    // SAFETY: there is a thread for each word of the buffer.
    unsafe {
        kernel.launch(
            &gpu.stream,
            LaunchShape::linear(words / 256, 256),
            &arguments,
        )
    }?;
    let other = gpu.context.create_stream()?;
    other.wait_event(&gpu.mark()?)?;
    host.download(&other, &device)?;
    assert!(host.contents()? == bytes(7));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn bad_modules_launches_and_buffers_are_refused_and_do_no_harm() -> Result<()> {
    let gpu = Gpu::open()?;
    let broken = b".version 6.0\r\n.target sm_50\r\n.entry broken() { nonsense; }\r\n";
    for (image, hint) in [
        (&broken[..], "error"),
        (b"", "empty"),
        (b"\x7fELF\x02", "shorter"),
    ] {
        // SAFETY: each is text, or cut short.
        let error = unsafe { Module::load(&gpu.context, image) }.unwrap_err();
        println!("{error}");
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.detail().unwrap().contains(hint));
    }

    let module = gpu.module()?;
    for name in ["absent", "add\0"] {
        assert_eq!(kind(module.kernel(name)), ErrorKind::InvalidArgument);
    }
    let idle = module.kernel("idle")?;
    let greedy = LaunchShape {
        shared_bytes: 1 << 30,
        ..LaunchShape::linear(1, 1)
    };
    for shape in [
        LaunchShape::linear(0, 1),
        LaunchShape::linear(1, 4096),
        greedy,
    ] {
        assert_eq!(
            // SAFETY: the kernel does nothing.
            kind(unsafe { idle.launch(&gpu.stream, shape, &[]) }),
            ErrorKind::InvalidArgument
        );
    }

    assert_eq!(
        kind(DeviceBuffer::new(&gpu.context, 0)),
        ErrorKind::InvalidArgument
    );
    assert_eq!(
        kind(DeviceBuffer::new(&gpu.context, 1 << 42)),
        ErrorKind::OutOfMemory
    );
    let (device, mut host) = (
        DeviceBuffer::new(&gpu.context, 8)?,
        HostBuffer::new(&gpu.context, 4)?,
    );
    assert_eq!(
        kind(host.download(&gpu.stream, &device)),
        ErrorKind::InvalidArgument
    );
    gpu.stream.synchronize()
}

#[test]
#[ignore = "needs a GPU"]
fn a_module_tells_its_kernels_and_their_parameters() -> Result<()> {
    let gpu = Gpu::open()?;
    let module = gpu.module()?;
    assert_eq!(module.kernel_names()?, ["add", "idle"]);
    assert!(
        module
            .kernel("absent")
            .unwrap_err()
            .to_string()
            .contains("\"idle\"")
    );
    assert_eq!(module.kernel("idle")?.parameter_sizes(), Some(&[][..]));
    let add = module.kernel("add")?;
    assert_eq!(add.parameter_sizes(), Some(&[8, 4][..]));
    // SAFETY: the sizes are known, so the launch is refused.
    let launched = unsafe { add.launch(&gpu.stream, LaunchShape::linear(1, 1), &[&[0; 8]]) };
    assert_eq!(kind(launched), ErrorKind::InvalidArgument);
    Ok(())
}
