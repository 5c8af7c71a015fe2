use crate::{assert_has, gputick, json, on_chosen_backend, text};

#[test]
fn the_mock_is_listed_only_by_name() {
    let text = text(&mut gputick("devices --backend mock"));
    assert_has(&text, "mock:1  Simulated GPU");
    let named = json(&mut gputick("devices --json --backend mock:1"));
    assert_eq!(named["devices"].as_array().unwrap().len(), 1);
    assert_eq!(named["devices"][0]["ordinal"], 1);

    let unnamed = json(&mut gputick("devices --json"));
    let devices = unnamed["devices"].as_array().unwrap();
    assert!(devices.iter().all(|device| device["backend"] != "mock"));
}

#[test]
fn with_no_gpu_it_says_why_for_each_vendor() {
    let text = text(&mut gputick("devices"));
    assert_has(&text, "No GPU was found");
    #[cfg(feature = "cuda-dynamic")]
    assert_has(&text, "no NVIDIA device was found");
    #[cfg(feature = "hip-dynamic")]
    assert_has(&text, "no AMD device was found");
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_is_listed() {
    let device = &json(&mut on_chosen_backend("devices --json"))["devices"][0];
    assert_eq!(device["simulated"], false);
    let text = text(&mut on_chosen_backend("devices"));
    assert_has(&text, device["name"].as_str().unwrap());
}
