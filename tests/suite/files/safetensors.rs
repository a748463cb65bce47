use std::collections::BTreeMap;
use std::fs;

use jounce::prelude::*;
use jounce::{Frozen, io};

use super::{assert_fails, assert_same, fixture, patched, sample, scratch};

#[derive(Clone, Tree)]
enum Layer {
    Linear { weight: Array, bias: Option<Array> },
    Norm { weight: Array, bias: Array, running_mean: Frozen<Array>, running_var: Frozen<Array> },
}

/// The script's network, with a first layer of this weight.
fn net(weight: Array, has_bias: bool) -> Vec<Layer> {
    let pair = || array([7.0f32, 7.0]);
    let (running_mean, running_var) = (pair().into(), pair().into());
    vec![
        Layer::Linear { weight, bias: has_bias.then(pair) },
        Layer::Norm { weight: pair(), bias: pair(), running_mean, running_var },
    ]
}

#[test]
fn misaligned_tensors_of_every_dtype_load() -> Result<()> {
    let arrays = io::load(fixture("dtypes.safetensors"))?;
    assert_eq!(arrays.len(), 14);
    for (name, array) in &arrays {
        assert_same(array, &sample(DType::from_name(name).unwrap()));
    }
    Ok(())
}

#[test]
fn a_state_dict_loads_and_leaves_keep_their_device_and_tracking() -> Result<()> {
    let device = Device::open("ptx")?;
    let mut net = net(zeros([2, 3]).with_grad(), true);
    let Layer::Norm { running_var, .. } = &mut net[1] else { unreachable!() };
    running_var.0 = running_var.to(&device);
    io::load_into(fixture("state.safetensors"), &mut net)?;

    let [weight, .., running_var] = net.leaves()[..] else { unreachable!() };
    assert_same(weight, &sample(DType::F32));
    assert_eq!((running_var.device(), running_var.to_vec::<f32>()?), (device, vec![1.0; 2]));
    record(|| weight * weight).backward()?;
    assert_eq!(weight.grad().to_vec::<f32>()?, [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]);
    assert_eq!(io::metadata(fixture("state.safetensors"))?["format"], "pt");
    Ok(())
}

#[test]
fn a_mismatch_names_the_tensor_and_leaves_the_tree_alone() -> Result<()> {
    let (file, weight) = (fixture("state.safetensors"), sample(DType::F32));
    let cases = [
        (net(zeros([3, 2]), true), "\"0.weight\" is f32[2, 3], but its leaf is f32[3, 2]"),
        (net(sample(DType::F64), true), "\"0.weight\" is f32[2, 3], but its leaf is f64[2, 3]"),
        (net(weight.clone(), false), "the tree has no leaf \"0.bias\""),
        ([net(weight.clone(), true), net(weight.clone(), true)].concat(), "no tensor \"2.weight\""),
        (net(var("w", dims![2, 3], DType::F32), true), "\"0.weight\" is symbolic"),
    ];
    for (mut net, words) in cases {
        assert_fails(io::load_into(&file, &mut net), words);
        assert!(net.leaves()[1..5].iter().all(|leaf| leaf.to_vec() == Ok(vec![7.0f32; 2])));
    }
    let mut first = net(zeros([2, 3]), false).remove(0);
    io::load_part(&file, "0", &mut first)?;
    assert_same(first.leaves()[0], &weight);
    Ok(())
}

#[test]
fn what_cannot_be_saved_is_named() {
    let (_folder, path) = scratch("x.safetensors");
    let x = || array(1);
    let twice =
        BTreeMap::from([("a", BTreeMap::from([("b.c", x())])), ("a.b", [("c", x())].into())]);
    assert_fails(io::save(&path, &twice), "more than one tensor is called \"a.b.c\"");
    let csr = sample(DType::F32).to_storage(Storage::Csr);
    assert_fails(io::save(&path, &BTreeMap::from([("a", csr), ("a.data", x())])), "\"a.data\"");
    assert_fails(io::save(&path, &BTreeMap::from([("__metadata__", x())])), "__metadata__");
    assert_fails(io::save(&path, &(x(), ones([2]) + ones([3]))), "tensor \"1\": add");
}

/// What `version-1.safetensors` holds.
fn version_1() -> BTreeMap<String, Array> {
    let dense = DType::ALL.iter().map(|&dtype| (format!("dense.{dtype}"), sample(dtype)));
    let (values, indices, marks) = (array([5.0f32, 7.0]), array([2i64, 0]), array([0i64, 1, 2]));
    let others = [
        ("csr", sparse::csr(&values, &indices, &marks, [2, 3])),
        ("csc", sparse::csc(&values, &indices, &marks, [3, 2])),
        ("rows", sparse::row_sparse(sample(DType::Complex128), array([1i64, 3]), [4, 3])),
        ("no_rows", sparse::zeros(Storage::RowSparse, [4, 3], DType::F32)),
        ("scalar", array(Complex64::new(0.1, -2.0))),
        ("empty", zeros([0, 2])),
        ("view", sample(DType::F32).t()),
    ];
    dense.chain(others.map(|(name, array)| (name.into(), array))).collect()
}

#[test]
fn version_1_loads_and_is_what_is_saved() -> Result<()> {
    let (_folder, path) = scratch("x.safetensors");
    let want = version_1();
    io::save(&path, &want)?;
    for file in [fixture("version-1.safetensors"), path] {
        let mut into = want.map(|x| sparse::zeros(x.storage(), x.shape(), x.dtype()));
        io::load_into(&file, &mut into)?;
        for got in [into, io::load(&file)?] {
            assert!(got.keys().eq(want.keys()));
            got.values().zip(want.values()).for_each(|(got, want)| assert_same(got, want));
        }
    }
    Ok(())
}

/// What `run-1.safetensors` holds.
#[derive(Clone, Tree)]
struct Run {
    model: nn::Linear,
    adam: optim::AdamW,
    sgd: optim::Sgd,
    adagrad: optim::Adagrad,
    random: Array,
}

impl Run {
    fn new(model: nn::Linear, rate: f64) -> Self {
        let (adam, adagrad) = (optim::AdamW::new(&model, rate), optim::Adagrad::new(&model, rate));
        let sgd = optim::Sgd::with_momentum(&model, rate, 0.9);
        Self { model, adam, sgd, adagrad, random: random::state() }
    }

    /// A step of each optimiser on half the sum of squares, whose gradient is the model itself.
    fn step(&mut self) {
        let slopes = self.model.clone();
        self.adam.update(&mut self.model, &slopes);
        self.sgd.update(&mut self.model, &slopes);
        self.adagrad.update(&mut self.model, &slopes);
    }
}

/// The file was saved after one draw from the seed 7, and one step at a rate of 0.1 from the weight
/// `[1, -2]` and the bias 0.5. PyTorch gave the second step, and JAX the second draw.
#[test]
fn a_run_of_version_1_goes_on() -> Result<()> {
    let mut run = Run::new(nn::Linear { weight: zeros([1, 2]), bias: Some(zeros([1])) }, 5.0);
    io::load_into(fixture("run-1.safetensors"), &mut run)?;
    random::restore(&run.random)?;
    run.step();
    assert_eq!(run.adam.steps().item::<i64>()?, 2);
    let draw = random::uniform([1]);
    let got =
        run.model.leaves().into_iter().chain([&draw]).flat_map(|x| x.to_vec::<f32>().unwrap());
    for (got, want) in got.zip([0.383553, -1.095377, 0.041462, 0.675134]) {
        assert!((got - want).abs() < 1e-6, "{got} is not {want}");
    }
    Ok(())
}

#[test]
fn a_damaged_file_is_an_error_that_names_the_tensor() -> Result<()> {
    let (_folder, path) = scratch("x.safetensors");
    let load = |bytes: &[u8]| fs::write(&path, bytes).map(|()| io::load(&path)).unwrap();
    io::save(&path, &BTreeMap::from([("a", sample(DType::F32)), ("b", sample(DType::U8))]))?;
    let good = fs::read(&path).unwrap();
    (0..good.len()).for_each(|len| assert_fails(load(&good[..len]), "truncated"));
    assert_fails(load(&good[..good.len() - 1]), "tensor \"b\" lacks 1 bytes");
    assert_fails(load(&good[..good.len() - 7]), "tensor \"a\" lacks 1 bytes");
    assert_fails(load(&[&good[..], b"xy"].concat()), "2 bytes follow");
    assert_fails(load(b"version https://git-lfs"), "not a safetensors file");
    for (old, new, words) in [
        ("[2,3]", "[9,9]", "\"a\" is f32[9, 9], which takes 324 bytes, not 24"),
        ("[24,30]", "[20,30]", "\"b\" has the bytes 20..30"),
        ("\"U8\"", "\"F4\"", "\"b\": the dtype F4 is not supported"),
        ("\"U8\"", "\"Q8\"", "tensor \"b\""),
        ("version\":\"1", "version\":\"2", "needs a newer jounce"),
    ] {
        assert_fails(load(&patched(&good, old, new)), words);
    }

    io::save(&path, &BTreeMap::from([("m", version_1()["csr"].clone())]))?;
    let good = fs::read(&path).unwrap();
    assert_fails(load(&patched(&good, "[2,3]", "[2,2]")), "tensor \"m\"");
    assert_fails(load(&patched(&good, "m.indptr", "m.absent")), "\"m.indptr\" is missing");
    assert_fails(load(&patched(&good, "f32", "f64")), "but the metadata says csr f64[2, 3]");
    Ok(())
}
