//! Profiles: their rows, lines and counts. Times are never judged.

use jounce::prelude::*;
use jounce::{Profile, ProfileRow, profile};

fn on_cpu(sizes: &[usize]) -> Array {
    let x = Array::from_vec(vec![0.5f32; sizes.iter().product()], sizes).to(&Device::CPU);
    eval(&x).unwrap();
    x
}

fn row<'a>(profile: &'a Profile, op: &str) -> &'a ProfileRow {
    let rows: Vec<_> = profile.rows.iter().filter(|row| row.ops.contains(op)).collect();
    assert_eq!(rows.len(), 1, "{op} in\n{profile}");
    rows[0]
}

fn counts(row: &ProfileRow) -> (u64, u64, u64) {
    (row.calls, row.bytes, row.operations)
}

/// Each line, and whether it is a derivative's.
fn lines(row: &ProfileRow) -> Vec<(u32, bool)> {
    assert!(row.origins.iter().all(|origin| origin.at.file() == file!()), "{row:?}");
    let mut lines: Vec<_> = row.origins.iter().map(|o| (o.at.line(), o.derivative)).collect();
    lines.dedup();
    lines
}

#[test]
fn rows_sum_the_runs_of_each_front_end() {
    let first = line!() + 2;
    let layer = |(x, w, b): &(Array, Array, Array)| {
        let product = x.matmul(w);
        let shifted = product + b;
        shifted.tanh().sum(1)
    };
    let inputs = (on_cpu(&[8, 16]), on_cpu(&[16, 32]), on_cpu(&[32]));
    let compiled = hybridize(layer);
    eval(&compiled(&inputs)).unwrap();
    let like = |name, x: &Array| var(name, x.dims().clone(), DType::F32);
    let (x, w, b) = &inputs;
    let graph = Graph::new([("y", layer(&(like("x", x), like("w", w), like("b", b))))]).unwrap();
    let ways: [&dyn Fn(); 3] =
        [&|| eval(&layer(&inputs)).unwrap(), &|| eval(&compiled(&inputs)).unwrap(), &|| {
            drop(graph.run([("x", x), ("w", w), ("b", b)]).unwrap())
        }];
    for way in ways {
        let profile = profile(|| (0..3).for_each(|_| way()));
        let (product, kernel) = (row(&profile, "matmul"), row(&profile, "tanh"));
        assert_eq!(profile.rows.len(), 2);
        assert!(profile.rows[0].time >= profile.rows[1].time && profile.elapsed >= profile.time());
        assert_eq!(counts(product), (3, 3 * 4 * (128 + 512 + 256), 3 * 2 * 8 * 16 * 32));
        assert_eq!(counts(kernel), (3, 3 * 4 * (256 + 32 + 8), 3 * 3 * 256));
        assert_eq!((&*product.sizes, &*kernel.sizes), ("f32[8, 16] [16, 32]", "f32[8, 32]"));
        assert_eq!(kernel.ops, "add, tanh, reduce_sum");
        assert_eq!(lines(product), [(first, false)]);
        assert_eq!(lines(kernel), [(first + 1, false), (first + 2, false)]);
    }
}

#[test]
fn a_program_that_another_line_cached_names_this_one() {
    let x = on_cpu(&[10]);
    profile(|| eval(&grad(|x: &Array| x.sin().sum(..))(&x)).unwrap());
    eval(&x.exp()).unwrap();
    let kernels = jounce::stats().kernels;
    let (forward, line) = (profile(|| eval(&x.exp()).unwrap()), line!());
    assert_eq!(lines(row(&forward, "exp")), [(line, false)]);
    let (slope, line) = (profile(|| eval(&grad(|x: &Array| x.sin().sum(..))(&x))), line!());
    assert!(lines(row(&slope, "cos")).contains(&(line, true)), "{slope}");
    assert!(lines(row(&slope, "cos")).iter().all(|entry| entry.0 == line), "{slope}");
    assert!(slope.to_string().contains(&format!("{line}'")), "{slope}");
    assert!(jounce::stats().kernels <= kernels + 1, "lines are no part of a kernel's key");
}

#[test]
fn a_gather_counts_only_its_rows() {
    let (table, indices) = (on_cpu(&[100, 8]), array([3i64, 1, 4]).to(&Device::CPU));
    let (profile, line) = (profile(|| eval(&table.take(&indices, 0)).unwrap()), line!());
    assert_eq!(counts(row(&profile, "gather")), (1, 3 * 8 + 2 * 3 * 32, 0));
    assert_eq!(lines(row(&profile, "gather")), [(line, false)]);
}

#[test]
fn a_native_loop_is_one_row_and_a_general_one_sums_its_steps() {
    let (body, line) = (|x: &Array| x.sin() + x, line!());
    let (small, large) = (on_cpu(&[4]), on_cpu(&[5000]));
    let native = profile(|| eval(&iterate(100, body, &small)).unwrap());
    let scan = row(&native, "scan");
    assert_eq!((counts(scan), &*scan.sizes), ((1, 2 * 16, 100 * 2 * 4), "100 steps"));
    assert_eq!(lines(scan), [(line, false)]);
    let general = profile(|| eval(&iterate(7, body, &large)).unwrap());
    assert_eq!(general.rows.len(), 1);
    assert_eq!(counts(row(&general, "sin, add")), (7, 7 * 2 * 20_000, 7 * 2 * 5000));
    assert_eq!(lines(&general.rows[0]), [(line, false)]);
}

#[test]
fn sparse_steps_have_one_row_for_every_count_of_entries() {
    let mut few = vec![0.0f32; 24];
    few[..5].fill(1.0);
    let matrices = [Array::from_vec(few, [4, 6]).to(&Device::CPU), on_cpu(&[4, 6])];
    let w = on_cpu(&[6, 3]);
    eval(&matrices[0]).unwrap();
    let line = line!() + 3;
    let profile = profile(|| {
        for dense in &matrices {
            let sparse = dense.to_storage(Storage::Csr);
            eval(&sparse).unwrap();
            eval(&sparse.matmul(&w)).unwrap();
        }
    });
    let (nonzero, product) = (row(&profile, "nonzero"), row(&profile, "sparse_product"));
    assert_eq!(counts(nonzero), (2, 2 * 24 + 8 * (5 + 24), 0));
    assert_eq!(lines(nonzero), [(line, false)]);
    let bytes = (4 + 8) * (5 + 24) + 2 * (8 * 5 + 4 * 18 + 4 * 12);
    assert_eq!(counts(product), (2, bytes, 2 * (5 + 24) * 3));
    assert!(product.sizes.starts_with("f32[24]"), "{profile}");
    assert_eq!(lines(product), [(line + 2, false)]);
}

#[test]
fn the_default_device_reports_its_work_only_inside_a_profile() {
    let x = array([1.0f32, 2.0, 3.0]);
    let line = line!() + 3;
    let outer = profile(|| {
        assert_eq!(profile(|| eval(&x.exp()).unwrap()).rows.len(), 1);
        eval(&(x.exp() + &x)).unwrap();
    });
    assert_eq!(outer.rows.len(), 1);
    assert_eq!(counts(&outer.rows[0]), (1, 2 * 12, 2 * 3));
    assert_eq!(lines(&outer.rows[0]), [(line, false)]);
    eval(&x.exp()).unwrap();
    assert_eq!(profile(|| ()).rows, []);
}
