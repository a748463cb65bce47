//! Sparse arrays in explicit graphs.

use jounce::prelude::*;
use jounce::stats;

use super::derivatives::{assert_near, huge, matrix, on_pattern, other, weights};
use Storage::{Csc, Csr, Dense, RowSparse};

fn model(a: &Array, w: &Array) -> Array {
    a.sin().matmul(w).tanh()
}

/// The names of its dimensions are tied only by a constraint.
fn graph() -> Result<Graph> {
    let a = sparse::var("a", dims!["batch", "features"], DType::F32, Csr);
    Graph::new([("y", model(&a, &var("w", dims![3, 2], DType::F32)))])
}

/// The gradients of [`model`] by the dense computation.
fn expected(a: &Array) -> (Array, Array) {
    let loss = |(a, w): &(Array, Array)| model(a, w).sum(..);
    let (by_a, by_w) = grad(loss)(&(a.to_storage(Dense), weights()));
    (on_pattern(&by_a, a), by_w)
}

#[test]
fn storage_is_inferred_and_may_be_requested() -> Result<()> {
    let (a, w) = (matrix(Csr), weights());
    let shapes = graph()?.gradient("y", ["a", "w"])?.infer([("a", [5, 3])])?;
    let storages = ["a", "w", "a_grad", "w_grad"].map(|name| shapes.storage(name));
    assert_eq!(storages, [Csr, Dense, Csr, RowSparse].map(Ok));

    let derived = graph()?.gradient_as("y", [("w", Dense), ("a", RowSparse)])?;
    let slopes = derived.run([("a", &a), ("w", &w)])?;
    assert_eq!((slopes["a_grad"].storage(), slopes["w_grad"].storage()), (RowSparse, Dense));
    assert_near(&slopes["a_grad"], &expected(&a).0);
    assert_near(&slopes["w_grad"], &expected(&a).1);
    Ok(())
}

#[test]
fn a_wrong_storage_is_an_error() -> Result<()> {
    let error = graph()?.run([("a", &matrix(Dense)), ("w", &weights())]).unwrap_err();
    assert!(error.cause.starts_with(r#"the input "a" is dense, but is declared as csr; "#));

    let mut executor = graph()?.bind([("a", &matrix(Csr)), ("w", &weights())])?;
    let error = executor.set("a", &matrix(Csc)).unwrap_err();
    assert!(error.cause.contains("bound as csr f32[3, 3], not csc f32[3, 3]"), "{error}");

    let needs_two = "csr storage needs two axes, but the shape is [3]";
    assert_eq!(sparse::var("v", dims![3], DType::F32, Csr).check().unwrap_err().cause, needs_two);
    let vector = Graph::new([("y", var("v", dims![3], DType::F32))])?;
    let error = vector.gradient_as("y", [("v", Csr)]).unwrap_err();
    assert_eq!(error.cause, format!(r#"for the input "v", {needs_two}"#));
    Ok(())
}

#[test]
fn an_executor_takes_any_count_of_entries_and_adds_row_sparse_gradients() -> Result<()> {
    let batches =
        vec![matrix(Csr), other(Csr), sparse::zeros(Csr, [3, 3], DType::F32), matrix(Csr)];
    let executor = graph()?.bind([("a", &batches[0]), ("w", &weights())])?;
    let mut executor = executor.with_grads(["a"])?.with_added_grads(["w"])?;
    eval(&batches)?;
    let mut total = zeros([3, 2]);
    for (turn, a) in batches.iter().enumerate() {
        let before = stats();
        executor.set("a", a)?;
        let (outputs, slopes) = (executor.forward()?, executor.backward([])?);
        assert!(turn < 2 || stats().compilations == before.compilations);
        assert_eq!(stats().fallbacks, before.fallbacks);

        total += expected(a).1;
        assert_near(&outputs["y"], &model(&a.to_storage(Dense), &weights()));
        assert_near(&slopes["a"], &expected(a).0);
        assert_near(&slopes["w"], &total);
        assert_eq!((slopes["a"].storage(), slopes["w"].storage()), (Csr, RowSparse));
    }
    Ok(())
}

#[test]
fn an_executor_saves_nothing_that_is_only_sampled() -> Result<()> {
    let size = huge();
    let a = sparse::var("a", dims![size, size], DType::F32, Csr);
    let u = var("u", dims![size, 1], DType::F32);
    let graph = Graph::new([("y", (a.cos() * &a).relu() * u.matmul(u.t()).exp())])?;
    let a = sparse::from_triplets(array([1.0f32]), array([7]), array([9]), [size, size]);
    let executor = graph.bind([("a", &a), ("u", &full([size, 1], 0.5f32))])?;
    let mut executor = executor.with_grads_as([("a", Csr), ("u", RowSparse)])?;

    let (cos, sin, exp) = (1f32.cos(), 1f32.sin(), 0.25f32.exp());
    sparse::forbid_fallbacks(|| {
        assert_near(&executor.forward()?["y"].data(), &array([cos * exp]));
        for heads in [vec![], vec![("y", &a)]] {
            let slopes = executor.backward(heads)?;
            assert_near(&slopes["a"].data(), &array([(cos - sin) * exp]));
            assert_near(&slopes["u"].data(), &full([2, 1], cos * exp * 0.5));
        }
        Ok(())
    })
}

#[test]
fn sizes_do_not_change_a_storage() -> Result<()> {
    let r = sparse::var("r", dims!["n", 3], DType::F32, RowSparse);
    let flip = hybridize(|x: &Array| -x);
    let graph = Graph::new([("y", flip(&r.reshape([3, 3])))])?;
    assert_eq!(graph.infer([("r", [3, 3])])?.storage("y"), Ok(Dense));
    let y = &graph.run([("r", &matrix(RowSparse))])?["y"];
    assert_eq!(y.storage(), Dense);
    assert_near(y, &-matrix(Dense));
    Ok(())
}

#[test]
fn a_sparse_graph_runs_inside_another() -> Result<()> {
    let a = sparse::var("x", dims!["n", 3], DType::F32, Csr);
    let y = graph()?.run([("a", &a), ("w", &weights())])?["y"].clone();
    let outputs = Graph::new([("y", y)])?.run([("x", &matrix(Csr))])?;
    assert_near(&outputs["y"], &model(&matrix(Dense), &weights()));
    Ok(())
}

#[test]
fn json_keeps_storages_and_sparse_constants() -> Result<()> {
    let a = sparse::var("a", dims!["n", 3], DType::F32, Csr);
    let table = weights().retain(array([2]));
    let y = (&a * other(Csc)).matmul(weights()) + a.matmul(table);
    let json = Graph::new([("y", y)])?.to_json();
    let loaded = Graph::from_json(&json)?;
    assert_eq!(loaded.to_json(), json);

    let dense = (matrix(Dense) * other(Dense)).matmul(weights())
        + matrix(Dense).matmul(weights() * array([[0.0f32], [0.0], [1.0]]));
    assert_near(&loaded.run([("a", &matrix(Csr))])?["y"], &dense);

    // The one row of the table, 2, becomes 3.
    let damaged = json.replace(r#""AgAAAAAAAAA=""#, r#""AwAAAAAAAAA=""#);
    let error = Graph::from_json(&damaged).unwrap_err().to_string();
    assert!(error.starts_with("from_json: constants[") && error.contains('3'), "{error}");
    Ok(())
}
