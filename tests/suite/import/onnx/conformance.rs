//! ONNX's own cases for its operators. Each must pass, or be refused by an operator's name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jounce::import::{Options, onnx};
use jounce::prelude::*;
use prost::Message;

use super::compare;

/// The share of the cases that must pass with no input fixed.
const TARGET: f64 = 0.7;

#[derive(Message)]
struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    dtype: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    int32s: Vec<i32>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    raw: Vec<u8>,
}

impl Tensor {
    fn to_array(&self) -> Option<Array> {
        macro_rules! decode {
            ($($code:literal $Element:ty),*) => {match self.dtype {
                $($code => {
                    let bytes = self.bytes(size_of::<$Element>());
                    let elements = bytes.as_chunks().0.iter().map(|&b| <$Element>::from_le_bytes(b));
                    Array::from_vec(elements.collect(), &self.dims)
                })*
                9 => Array::from_vec(self.bytes(1), &self.dims).ne(0),
                _ => return None,
            }};
        }
        Some(
            decode!(1 f32, 2 u8, 3 i8, 4 u16, 5 i16, 6 i32, 7 i64, 10 f16, 11 f64, 12 u32, 13 u64, 16 bf16),
        )
    }

    fn bytes(&self, size: usize) -> Vec<u8> {
        let floats = self.floats.iter().flat_map(|x| x.to_le_bytes());
        let ints = self.int32s.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size));
        self.raw.iter().copied().chain(floats).chain(ints).collect()
    }
}

/// The inputs or outputs of a case by name, without those that are no arrays.
fn tensors(case: &Path, role: &str) -> BTreeMap<String, Array> {
    let read = |i| std::fs::read(case.join(format!("test_data_set_0/{role}_{i}.pb"))).ok();
    let tensors = (0..).map_while(read).filter_map(|bytes| Tensor::decode(&bytes[..]).ok());
    tensors.filter_map(|tensor| Some((tensor.name.clone(), tensor.to_array()?))).collect()
}

enum Outcome {
    Passed,
    /// With the values of the inputs that the importer asked for.
    PassedFixed,
    Refused(String),
}

fn run(case: &Path) -> Result<Outcome, String> {
    let (mut inputs, mut options) = (tensors(case, "input"), Options::default());
    let count = inputs.len();
    let model = loop {
        let cause = match onnx(case.join("model.onnx"), &options) {
            Ok(model) => break model,
            Err(error) => error.cause,
        };
        let requests =
            cause.split("fix the value of [").skip(1).filter_map(|x| x.split(']').next());
        let names = requests.flat_map(|list| list.split('"').skip(1).step_by(2));
        let asked: Vec<_> = names.filter_map(|name| inputs.remove_entry(name)).collect();
        if asked.is_empty() {
            let is_refusal = cause.starts_with("unsupported operator");
            return if is_refusal { Ok(Outcome::Refused(cause)) } else { Err(cause) };
        }
        options = asked.into_iter().fold(options, |options, (name, x)| options.value(name, x));
    };
    let outputs = model.run(inputs.iter().map(|(name, x)| (name.as_str(), x)));
    let (outputs, expected) = (outputs.map_err(|e| e.to_string())?, tensors(case, "output"));
    for (name, found) in outputs.iter() {
        let expected = expected.get(name).ok_or(format!("{name} has no expected value"))?;
        // These are the tolerances of ONNX's own runner.
        let relative = if found.dtype() == DType::BF16 { 1.0 / 64.0 } else { 1e-3 };
        compare(found, expected, relative, 1e-7).map_err(|fault| format!("{name}: {fault}"))?;
    }
    Ok(if inputs.len() == count { Outcome::Passed } else { Outcome::PassedFixed })
}

#[test]
#[ignore = "needs JOUNCE_ONNX_CASES, the folder of ONNX's node cases"]
fn each_case_passes_or_is_refused() {
    let folder = std::env::var_os("JOUNCE_ONNX_CASES").expect("JOUNCE_ONNX_CASES is not set");
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut cases: Vec<PathBuf> = entries.filter(|case| case.is_dir()).collect();
    cases.sort();
    let (mut passed, mut fixed, mut faults) = (0, 0, Vec::new());
    for case in &cases {
        let name = case.file_name().unwrap().display();
        match std::panic::catch_unwind(|| run(case)).unwrap_or(Err("it panicked".into())) {
            Ok(Outcome::Passed) => passed += 1,
            Ok(Outcome::PassedFixed) => (passed, fixed) = (passed + 1, fixed + 1),
            Ok(Outcome::Refused(cause)) => println!("{name}: {cause}"),
            Err(fault) => faults.push(format!("{name}: {fault}")),
        }
    }
    println!("{passed} of {} cases pass, {fixed} of them with fixed inputs", cases.len());
    assert!(faults.is_empty(), "{} cases fail:\n{}", faults.len(), faults.join("\n"));
    assert!(f64::from(passed - fixed) >= TARGET * cases.len() as f64);
}
