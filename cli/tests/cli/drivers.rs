//! One default build, on machines with different drivers.

#![cfg(all(feature = "cuda-dynamic", feature = "hip-dynamic"))]

use crate::{assert_has, failure, gputick, json, on_chosen_backend};

#[test]
fn a_library_that_is_there_but_broken_is_an_error_and_never_the_mock() {
    for name in ["libcuda.so.1", "libamdhip64.so"] {
        let folder = tempfile::tempdir().unwrap();
        for version in ["", ".5", ".6", ".7", ".8"] {
            std::fs::write(folder.path().join(format!("{name}{version}")), "cut short").unwrap();
        }
        for command in ["devices", "demo", "doctor"] {
            let mut command = gputick(command);
            command
                .env("LD_LIBRARY_PATH", folder.path())
                .env("ROCM_PATH", folder.path());
            assert_has(
                &failure(&mut command),
                &format!("{}", folder.path().join(name).display()),
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn with_no_backend_named_it_uses_the_gpu() {
    let demo = json(on_chosen_backend("demo --json").env_remove("GPUTICK_BACKEND"));
    assert_eq!(demo["simulated"], false);
    let listed = json(on_chosen_backend("devices --json").env_remove("GPUTICK_BACKEND"));
    assert_eq!(listed["devices"][0]["backend"], demo["backend"]);
}

#[test]
#[ignore = "needs the simulated driver"]
fn a_driver_that_fails_to_start_is_an_error_that_names_the_cause() {
    for (status, cause) in [
        (803, "does not match"),
        (805, "MPS"),
        (806, "MPS"),
        (807, "MPS"),
        (808, "MPS"),
        (809, "MPS"),
        (999, "code 999"),
    ] {
        for command in ["devices", "demo"] {
            let mut command = gputick(command);
            command.env("GPUTICK_SIMULATED_DRIVER", format!("failing-{status}"));
            assert_has(&failure(&mut command), cause);
        }
    }
}
