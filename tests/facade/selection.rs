use gputick::mock::{Config, Simulator};
use gputick::{AnyDevice, BACKEND_VARIABLE, Backends, Device, Error, ErrorKind, Result};

use crate::foreign::Immediate;

/// The built-in backends, with any for a real GPU replaced by one that has no device.
fn without_gpus() -> Backends {
    let names = Backends::built_in().names().into_iter();
    names
        .filter(|name| *name != "mock")
        .fold(Backends::built_in(), |backends, name| {
            backends.with(name, || Ok(Vec::<Immediate>::new()))
        })
}

fn failing() -> Result<Vec<Immediate>> {
    Err(Error::new(ErrorKind::Driver, "list devices"))
}

fn outcome(selected: Result<AnyDevice>) -> std::result::Result<String, ErrorKind> {
    selected
        .map(|device| device.info().to_string())
        .map_err(|error| error.kind())
}

#[test]
fn a_name_selects_its_device_or_says_why_not() {
    let backends = without_gpus().with("empty", || Ok(Vec::<Immediate>::new()));
    assert_eq!(outcome(backends.device("mock")).unwrap(), "mock:0");
    assert_eq!(outcome(backends.device("mock:1")).unwrap(), "mock:1");
    let mut refusals = vec![
        ("mock:2", ErrorKind::NoDevice, "only mock:0, mock:1"),
        ("mock:first", ErrorKind::InvalidArgument, "\"mock:first\""),
        ("empty", ErrorKind::NoDevice, "empty has no device"),
        ("", ErrorKind::BackendMissing, "\"mock\""),
        (
            "\x1b[2J:0",
            ErrorKind::BackendMissing,
            "\"\\u{1b}[2J\" is unknown",
        ),
    ];
    if !cfg!(feature = "gputick-hip") {
        refusals.push(("hip", ErrorKind::BackendMissing, "--features hip"));
    }
    for (name, kind, hint) in refusals {
        let error = backends.device(name).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(hint), "{error}");
    }
}

#[test]
fn a_listing_has_no_simulated_device_and_hides_no_failure_that_emptied_it() -> Result<()> {
    let backends = without_gpus().with("fake", || Ok(Simulator::new(Config::hip()).devices()));
    assert!(backends.devices()?.is_empty());
    let backends = backends.with("broken", failing);
    assert_eq!(backends.devices().unwrap_err().kind(), ErrorKind::Driver);
    let backends = backends.with("immediate", || Ok(vec![Immediate::new()]));
    assert_eq!(backends.devices()?.len(), 1);
    Ok(())
}

#[test]
fn the_default_is_a_real_device_unless_the_environment_names_another() {
    let choose = |backends: &Backends, name: &str| {
        // SAFETY: no other test in this binary uses the environment.
        unsafe { std::env::set_var(BACKEND_VARIABLE, name) };
        backends.default_device()
    };
    let none = if cfg!(any(feature = "gputick-cuda", feature = "gputick-hip")) {
        ErrorKind::NoDevice
    } else {
        ErrorKind::BackendMissing
    };
    assert_eq!(outcome(choose(&without_gpus(), "")), Err(none));

    let backends = without_gpus()
        .with("broken", failing)
        .with("immediate", || Ok(vec![Immediate::new()]));
    assert_eq!(outcome(choose(&backends, "")).unwrap(), "immediate:0");
    assert_eq!(outcome(choose(&backends, "mock:1")).unwrap(), "mock:1");
    assert_eq!(outcome(choose(&backends, "broken")), Err(ErrorKind::Driver));
    let unknown = choose(&backends, "metal").unwrap_err();
    assert!(unknown.to_string().contains(BACKEND_VARIABLE), "{unknown}");
}
