//! Models that are unsupported, damaged, or point outside their folder.

use std::fs;
use std::path::Path;

use jounce::import::{Options, onnx};
use tempfile::tempdir;

use super::path;

fn refusal(model: impl AsRef<Path>) -> String {
    onnx(model, &Options::default()).unwrap_err().cause
}

#[test]
fn unsupported_operators_and_forms_are_listed_at_once() {
    assert_eq!(
        refusal(path("unsupported.onnx")),
        "unsupported operators: Cast (8-bit floats), Equal (strings), NonZero, \
         Pad (mode = spiral), Relu (the attribute leak), Unique, vendor.Secret"
    );
}

#[test]
fn a_function_cannot_call_itself_for_ever() {
    assert!(refusal(path("endless.onnx")).ends_with("functions nest over 32 deep"));
}

#[test]
fn a_short_tensor_is_named() {
    let expected = "the tensor \"scale\": f32[3] takes 12 bytes, but there are 8";
    assert_eq!(refusal(path("short.onnx")), expected);
    let folder = tempdir().unwrap();
    let model = folder.path().join("model.onnx");
    fs::copy(path("external.onnx"), &model).unwrap();
    assert!(refusal(&model).starts_with("the tensor \"scale\": cannot read \"external.data\""));
    fs::write(folder.path().join("external.data"), [0; 8]).unwrap();
    assert_eq!(refusal(&model), expected);
}

#[test]
fn data_cannot_lie_outside_the_folder() {
    let outer = tempdir().unwrap();
    let (folder, original) = (outer.path().join("inner"), "external.data");
    let model = folder.join("model.onnx");
    fs::create_dir(&folder).unwrap();
    fs::copy(path(original), outer.path().join("other.data")).unwrap();
    let refuses = |location: &str| {
        // A location of the same length leaves the rest of the message intact.
        let mut bytes = fs::read(path("external.onnx")).unwrap();
        let at = bytes.windows(original.len()).position(|x| x == original.as_bytes()).unwrap();
        bytes[at..][..original.len()].copy_from_slice(location.as_bytes());
        fs::write(&model, bytes).unwrap();
        let cause =
            format!("the tensor \"scale\": its data, {location:?}, is outside the model's folder");
        assert_eq!(refusal(&model), cause);
    };
    refuses("../other.data");
    refuses("/no/such.data");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../other.data", folder.join(original)).unwrap();
        refuses(original);
        std::os::unix::fs::symlink("..", folder.join("up")).unwrap();
        refuses("up/other.data");
    }
}

#[cfg(unix)]
#[test]
fn a_model_and_its_data_may_be_links_into_one_store() {
    let folder = tempdir().unwrap();
    for file in ["external.onnx", "external.data"] {
        std::os::unix::fs::symlink(path(file), folder.path().join(file)).unwrap();
    }
    let model = onnx(folder.path().join("external.onnx"), &Options::default()).unwrap();
    assert_eq!(model.weights.len(), 1);
}

#[test]
fn a_damaged_model_never_panics() {
    let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let model = folder.path().join("model.onnx");
    for name in ["attention", "convolution", "recurrent", "old", "control"] {
        let bytes = fs::read(path(&format!("{name}.onnx"))).unwrap();
        fs::write(&model, &bytes[..bytes.len() / 2]).unwrap();
        assert!(refusal(&model).contains("is truncated or is not an ONNX model"));
        for _ in 0..40 {
            let mut damaged = bytes.clone();
            damaged[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
            fs::write(&model, damaged).unwrap();
            let _ = onnx(&model, &Options::default());
        }
    }
}
