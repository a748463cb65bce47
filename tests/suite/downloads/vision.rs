//! ResNet-18 against the values of `tools/resnet_cases.py`.

#[path = "../../../examples/models/resnet.rs"]
mod resnet;

use jounce::prelude::*;
use resnet::{PRETRAINED, ResNet};

#[test]
#[ignore = "downloads 47 MB"]
fn resnet18_gives_the_logits_of_timm() -> Result<()> {
    let expected: Vec<f32> = serde_json::from_str(include_str!("resnet18.json")).unwrap();
    let pixel = |i: u64| (i * i / 997 % 41) as f32 / 16.0 - 1.25;
    let images = Array::from_vec((0..2 * 3 * 224 * 224).map(pixel).collect(), [2, 3, 224, 224]);
    let logits = ResNet::load(PRETRAINED)?.forward(&images);
    assert_eq!(logits.shape(), [2, 1000]);
    let error =
        (logits.reshape(-1).slice(s![..;7]) - array(expected)).abs().max(..).item::<f32>()?;
    assert!(error <= 1e-3, "the logits are off by {error}");
    Ok(())
}
