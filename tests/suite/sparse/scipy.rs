//! Results and patterns against SciPy, and gradients against PyTorch, at five densities.
//!
//! `tools/sparse_cases.py` writes `scipy.txt`, and has the same ops in the same order. The ops of
//! a group share their programs, and so do the densities.

use std::collections::BTreeMap;

use jounce::prelude::*;

/// `a` and `b` are csr, and `q`, `r` and `s` are row-sparse. The others are dense.
type Inputs = BTreeMap<String, Array>;
type Results = Vec<(String, Array)>;

/// The error allowed, as a share of an array's largest element. The file has six digits.
const TOLERANCE: f32 = 1e-5;

fn named<const N: usize>(results: [(&str, Array); N]) -> Results {
    results.map(|(name, result)| (name.to_owned(), result)).to_vec()
}

#[test]
fn products() {
    check("products", |x| {
        let [a, b, r, v, w] = ["a", "b", "r", "v", "w"].map(|name| &x[name]);
        named([
            ("csr_dense", a.matmul(w)),
            ("csr_vector", a.matmul(w.slice(s![.., 0]))),
            ("csr_t_dense", a.t().matmul(v)),
            ("dense_csr", v.t().matmul(a)),
            ("dense_csr_t", w.t().matmul(b.t())),
            ("csr_row_sparse", a.matmul(r)),
            ("sampled", sparse::sampled_matmul(&b.to_storage(Storage::Csr), v, w.t())),
        ])
    });
}

#[test]
fn row_gradients() {
    check("row_gradients", |x| {
        named([
            ("csr_dense", x["b"].matmul(&x["w"])),
            ("embedding", x["table"].embedding(array([[5, 2], [5, 11]]))),
        ])
    });
}

#[test]
fn structure() {
    check("structure", |x| {
        let [a, b, r, holes] = ["a", "b", "r", "holes"].map(|name| &x[name]);
        named([
            ("transpose", a.t()),
            ("transpose_csr", a.t().to_storage(Storage::Csr)),
            ("slice", a.slice(s![2..7])),
            ("slice_step", a.slice(s![..;-2])),
            ("take", a.take(array([7, 0, 3, 7]), 0)),
            ("slice_rows", r.slice(s![3..9])),
            ("retain", r.retain(array([0, 4, 5, 11]))),
            ("csr_to_dense", a.to_storage(Storage::Dense)),
            ("csr_to_rows", b.to_storage(Storage::RowSparse)),
            ("rows_to_dense", r.to_storage(Storage::Dense)),
            ("rows_to_csr", r.to_storage(Storage::Csr)),
            ("dense_to_csr", holes.to_storage(Storage::Csr)),
            ("dense_to_rows", holes.to_storage(Storage::RowSparse)),
        ])
    });
}

#[test]
fn sums() {
    check("sums", |x| {
        let (a, r) = (&x["a"], &x["r"]);
        named([
            ("sum", a.sum(..)),
            ("sum_0", a.sum(0)),
            ("sum_1", a.sum(1)),
            ("mean", a.mean(..)),
            ("mean_0", a.mean(0)),
            ("mean_1", a.mean(1)),
            ("rows_sum_0", r.sum(0)),
            ("rows_mean_1", r.mean(1)),
            ("square_sum_0", r.square_sum(0)),
            ("square_sum_1", r.square_sum(keep(1))),
            ("csr_square_sum", a.square_sum(1)),
        ])
    });
}

#[test]
fn arithmetic() {
    check("arithmetic", |x| {
        let [a, b, d, r, s, w] = ["a", "b", "d", "r", "s", "w"].map(|name| &x[name]);
        named([
            ("add", a + b),
            ("subtract", a - b),
            ("add_dense", a + d),
            ("add_n", add_n([a, b, a])),
            ("multiply", a * b),
            ("multiply_dense", a * d),
            ("multiply_row", a * d.slice(s![0])),
            ("divide_dense", a / d),
            ("scale", a * -2.5),
            ("rows_add", r + s),
            ("rows_add_dense", w - r),
            ("rows_add_n", add_n([r, s, r])),
            ("rows_multiply", r * s),
            ("rows_by_dense", r * w),
        ])
    });
}

#[test]
fn elementwise() {
    check("elementwise", |x| {
        let a = &x["a"];
        named([
            ("sin", a.sin()),
            ("tan", a.tan()),
            ("arcsin", a.arcsin()),
            ("arctan", a.arctan()),
            ("sinh", a.sinh()),
            ("tanh", a.tanh()),
            ("arcsinh", a.arcsinh()),
            ("arctanh", a.arctanh()),
            ("expm1", a.expm1()),
            ("log1p", a.log1p()),
            ("abs", a.abs()),
            ("sign", a.sign()),
            ("floor", a.floor()),
            ("ceil", a.ceil()),
            ("negative", -a),
            ("square", a.square()),
            ("rint", a.rint()),
            ("trunc", (a * 4).trunc()),
            ("radians", a.radians()),
            ("erf", a.erf()),
            ("relu", a.relu()),
            ("clip", a.clip(-0.25, 0.5)),
            ("sqrt", a.abs().sqrt()),
            ("power", a.abs().pow(2.5)),
            ("rows_tanh", x["r"].tanh()),
        ])
    });
}

#[test]
fn fallbacks() {
    check("fallbacks", |x| {
        let pairs = ["a", "q", "d"].into_iter().flat_map(|p| ["a", "q", "d"].map(|q| (p, q)));
        let results = pairs.flat_map(|(p, q)| {
            let (left, right) = (&x[p], &x[q]);
            let results = [
                ("broadcast", (left + right.slice(s![2..3])).to_storage(Storage::Dense)),
                ("concatenate", concatenate([left, right], 1).slice(s![..;4])),
                ("cross_entropy", -(left.log_softmax(1) * right).sum(1)),
            ];
            results.map(|(op, result)| (format!("{op} {p} {q}"), result))
        });
        results.collect()
    });
}

/// Runs a group's ops on each of its cases: eagerly, through an executor, and on dense operands.
fn check(group: &str, ops: fn(&Inputs) -> Results) {
    let (cases, mut faults) = (cases(group), Vec::new());
    assert!(cases.len() >= 5);
    for case in cases {
        let given: Inputs = case.inputs.iter().map(|(k, x)| (k.clone(), x.array())).collect();
        let dense: Inputs = case.inputs.iter().map(|(k, x)| (k.clone(), x.dense())).collect();
        let ways = [
            ("eagerly", eagerly(ops, &given), true),
            ("bound", bound(ops, &given), true),
            ("on dense operands", eagerly(ops, &dense), false),
        ];
        for (way, outcome, is_sparse) in ways {
            let found = match outcome {
                Ok((results, slopes)) => case.faults(&results, &slopes, is_sparse),
                Err(error) => vec![error.to_string()],
            };
            faults.extend(found.iter().map(|fault| format!("{}, {way}: {fault}", case.label)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The weights of a result in the loss.
fn head(position: usize, result: &Array) -> Array {
    let weights = (position..).take(result.size()).map(|i| (i % 7) as f32 / 2.0 - 1.0);
    Array::from_vec(weights.collect(), result.shape())
}

fn eagerly(ops: fn(&Inputs) -> Results, inputs: &Inputs) -> Result<(Results, Inputs)> {
    let loss = |x: &Inputs| {
        add_n(ops(x).iter().enumerate().map(|(position, (_, y))| (y * head(position, y)).sum(..)))
    };
    let results = ops(inputs);
    eval(&results)?;
    let slopes = grad(loss)(inputs);
    eval(&slopes).map(|()| (results, slopes))
}

fn bound(ops: fn(&Inputs) -> Results, inputs: &Inputs) -> Result<(Results, Inputs)> {
    let declare = |(name, x): (&String, &Array)| {
        (name.clone(), sparse::var(name, x.dims().clone(), x.dtype(), x.storage()))
    };
    let graph = Graph::new(ops(&inputs.iter().map(declare).collect()))?;
    let executor = graph.bind(inputs.iter().map(|(name, x)| (name.as_str(), x)))?;
    let mut executor = executor.with_grads(inputs.keys().map(String::as_str))?;
    let own = |(name, x): (&str, &Array)| (name.to_owned(), x.clone());
    let results: Results = executor.forward()?.iter().map(own).collect();
    let heads: Vec<_> = results.iter().enumerate().map(|(i, (_, y))| head(i, y)).collect();
    let slopes = executor.backward(results.iter().map(|(name, _)| name.as_str()).zip(&heads))?;
    let slopes = slopes.iter().map(own).collect();
    Ok((results, slopes))
}

#[derive(Default)]
struct Case {
    label: &'static str,
    inputs: BTreeMap<String, Parts>,
    results: Vec<(&'static str, Parts)>,
    slopes: Vec<(&'static str, Parts)>,
}

fn cases(group: &str) -> Vec<Case> {
    let (mut inputs, mut cases) = (BTreeMap::new(), Vec::new());
    for line in include_str!("scipy.txt").lines().skip(1) {
        let (left, right) = line.split_once(" = ").unwrap();
        match (left.split_once(' ').unwrap(), cases.last_mut()) {
            (("input", name), _) => drop(inputs.insert(name, Parts::parse(right))),
            (("case", name), _) => cases.push((name, Case { label: right, ..Case::default() })),
            (("result", name), Some((_, case))) => case.results.push((name, Parts::parse(right))),
            (("gradient", name), Some((_, case))) => {
                case.inputs.insert(name.to_owned(), inputs[name].clone());
                case.slopes.push((name, Parts::parse(right)));
            }
            _ => panic!("cannot read {line:?}"),
        }
    }
    cases.into_iter().filter(|(name, _)| *name == group).map(|(_, case)| case).collect()
}

impl Case {
    /// What is wrong with the results and gradients, which came from sparse operands or dense ones.
    fn faults(&self, results: &Results, slopes: &Inputs, is_sparse: bool) -> Vec<String> {
        let names = results.iter().map(|(name, _)| name.as_str());
        assert!(names.eq(self.results.iter().map(|(name, _)| *name)));
        let of_results = self.results.iter().zip(results).filter_map(|((name, want), (_, y))| {
            let fault = if is_sparse { want.compare(y) } else { want.compare_meaning(y, false) };
            Some(format!("{name} {}", fault?))
        });
        let of_slopes = self.slopes.iter().filter_map(|(name, want)| {
            let slope = &slopes[*name];
            let fault = match want.storage {
                Storage::Dense => want.compare_meaning(slope, false),
                _ if is_sparse => want.compare(slope),
                // Only the gradient of a csr operand is masked to its pattern.
                storage => want.compare_meaning(slope, storage == Storage::Csr),
            };
            Some(format!("the gradient of {name} {}", fault?))
        });
        of_results.chain(of_slopes).collect()
    }
}

/// An array as the file has it. The parts that its storage lacks are empty.
#[derive(Clone)]
struct Parts {
    storage: Storage,
    shape: Vec<usize>,
    data: Vec<f32>,
    indices: Vec<i64>,
    indptr: Vec<i64>,
}

impl Parts {
    fn parse(text: &str) -> Self {
        let (storage, shape, data, indices, indptr): (&str, _, _, _, _) =
            serde_json::from_str(text).unwrap();
        let storage = *Storage::ALL.iter().find(|known| known.to_string() == storage).unwrap();
        Self { storage, shape, data, indices, indptr }
    }

    fn array(&self) -> Array {
        let (data, indices, shape) = (array(&self.data), array(&self.indices), &self.shape[..]);
        match self.storage {
            Storage::Dense => self.dense(),
            Storage::Csr => sparse::csr(data, indices, array(&self.indptr), shape),
            Storage::Csc => sparse::csc(data, indices, array(&self.indptr), shape),
            Storage::RowSparse => {
                let data = Array::from_vec(self.data.clone(), [self.indices.len(), shape[1]]);
                sparse::row_sparse(data, indices, shape)
            }
        }
    }

    /// The position of each element of `data` in the dense array.
    fn positions(&self) -> Vec<usize> {
        let (index, width) = (|k: i64| self.indices[k as usize] as usize, || self.shape[1]);
        let lines = self.indptr.windows(2).enumerate();
        let entries = lines.flat_map(|(line, ends)| (ends[0]..ends[1]).map(move |k| (line, k)));
        match self.storage {
            Storage::Dense => (0..self.data.len()).collect(),
            Storage::Csr => entries.map(|(row, k)| row * width() + index(k)).collect(),
            Storage::Csc => entries.map(|(column, k)| index(k) * width() + column).collect(),
            Storage::RowSparse => {
                let row = |&row: &i64| (row as usize * width()..).take(width());
                self.indices.iter().flat_map(row).collect()
            }
        }
    }

    fn elements(&self) -> Vec<f32> {
        let mut elements = vec![0.0; self.shape.iter().product()];
        self.positions().into_iter().zip(&self.data).for_each(|(at, x)| elements[at] = *x);
        elements
    }

    fn dense(&self) -> Array {
        Array::from_vec(self.elements(), &self.shape[..])
    }

    /// Says how an array differs in its storage, its pattern or its values.
    fn compare(&self, x: &Array) -> Option<String> {
        if x.storage() != self.storage {
            return Some(format!("is {}, not {}", x.storage(), self.storage));
        }
        let list = |part: Array| part.to_vec::<i64>().unwrap();
        let indices = if self.storage.is_sparse() { list(x.indices()) } else { Vec::new() };
        let indptr = if self.storage.is_compressed() { list(x.indptr()) } else { Vec::new() };
        let (found, expected) = ((&indices, &indptr), (&self.indices, &self.indptr));
        if found != expected {
            return Some(format!("has the pattern {found:?}, not {expected:?}"));
        }
        self.compare_meaning(x, false)
    }

    /// Says how an array differs in its values: all of them, or those at this one's pattern.
    fn compare_meaning(&self, x: &Array, only_stored: bool) -> Option<String> {
        if x.shape() != self.shape {
            return Some(format!("has the shape {:?}, not {:?}", x.shape(), self.shape));
        }
        let (found, expected) = (x.to_vec::<f32>().unwrap(), self.elements());
        let allowed = TOLERANCE * self.data.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let is_near = |at: usize| (found[at] - expected[at]).abs() <= allowed;
        let positions = if only_stored { self.positions() } else { (0..found.len()).collect() };
        let at = positions.into_iter().find(|&at| !is_near(at))?;
        Some(format!("has {} at {at}, not {}", found[at], expected[at]))
    }
}
