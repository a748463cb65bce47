//! ResNet-18, with the field names of timm's and torchvision's checkpoints.

use std::path::Path;

use jounce::prelude::*;
use jounce::{hub, io};
use nn::{BatchNorm, Conv, Linear, MaxPool, Window};

pub const PRETRAINED: &str = "timm/resnet18.a1_in1k";

#[derive(Clone, Tree)]
pub struct ResNet {
    conv1: Conv,
    bn1: BatchNorm,
    layer1: [Block; 2],
    layer2: [Block; 2],
    layer3: [Block; 2],
    layer4: [Block; 2],
    fc: Linear,
}

#[derive(Clone, Tree)]
struct Block {
    conv1: Conv,
    bn1: BatchNorm,
    conv2: Conv,
    bn2: BatchNorm,
    downsample: Option<(Conv, BatchNorm)>,
}

impl ResNet {
    /// Loads the weights of a published model, or from a folder.
    pub fn load(name: impl AsRef<Path>) -> Result<Self> {
        let layer = |inputs, outputs| [Block::new(inputs, outputs), Block::new(outputs, outputs)];
        let mut model = Self {
            conv1: conv(3, 64, 7, 2),
            bn1: BatchNorm::new(64),
            layer1: layer(64, 64),
            layer2: layer(64, 128),
            layer3: layer(128, 256),
            layer4: layer(256, 512),
            fc: Linear::new(512, 1000),
        };
        io::load_into(hub::file(name, "model.safetensors")?, &mut model)?;
        Ok(model)
    }

    /// The logits `[batch, 1000]` of normalised images `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Array) -> Array {
        let pool = MaxPool::new([3]).window(Window::new().stride([2]).padding([1]));
        let x = pool.forward(&self.bn1.infer(&self.conv1.forward(images)).relu());
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        self.fc.forward(&blocks.fold(x, |x, block| block.forward(&x)).mean([2, 3]))
    }
}

impl Block {
    /// A block that widens the channels also halves the image.
    fn new(inputs: usize, outputs: usize) -> Self {
        let stride = if inputs == outputs { 1 } else { 2 };
        Self {
            conv1: conv(inputs, outputs, 3, stride),
            bn1: BatchNorm::new(outputs),
            conv2: conv(outputs, outputs, 3, 1),
            bn2: BatchNorm::new(outputs),
            downsample: (stride > 1)
                .then(|| (conv(inputs, outputs, 1, 2), BatchNorm::new(outputs))),
        }
    }

    fn forward(&self, x: &Array) -> Array {
        let hidden = self.bn1.infer(&self.conv1.forward(x)).relu();
        let shortcut = match &self.downsample {
            Some((conv, norm)) => norm.infer(&conv.forward(x)),
            None => x.clone(),
        };
        (self.bn2.infer(&self.conv2.forward(&hidden)) + shortcut).relu()
    }
}

fn conv(inputs: usize, outputs: usize, size: usize, stride: usize) -> Conv {
    let window = Window::new().stride([stride]).padding([size / 2]);
    Conv::new(inputs, outputs, [size, size]).window(window).without_bias()
}
