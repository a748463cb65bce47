//! What three ranks compute together, on any device. They share one launch.

use jounce::distributed::*;
use jounce::prelude::*;

use super::on_ranks;

#[test]
fn three_ranks_compute_together() {
    on_ranks(3, || {
        each_collective_and_its_gradient()?;
        trees()?;
        row_sparse_gradients()?;
        ranks_read_different_things()?;
        a_loop()
    });
}

/// Checks `f` at `x`, and the gradient of its sum with the weight `rank + 1`.
#[track_caller]
fn check(f: impl Fn(&Array) -> Array, x: &Array, value: &[f32], slope: &[f32]) -> Result<()> {
    assert_eq!(f(x).to_vec::<f32>()?, value);
    let loss = |x: &Array| f(x).sum(..) * (rank() + 1);
    assert_eq!(hybridize(grad(loss))(x).to_vec::<f32>()?, slope);
    Ok(())
}

fn each_collective_and_its_gradient() -> Result<()> {
    let (r, rows) = (rank(), [[1.0f32, 5.0, 9.0], [2.0, 7.0, 3.0], [4.0, 6.0, 8.0]]);
    let (x, sums) = (array(rows[r]), [7.0, 18.0, 20.0]);
    // The weights add up to 6, which goes to the rank that an element comes from.
    let from = |ranks: [usize; 3]| ranks.map(|rank| if rank == r { 6.0 } else { 0.0 });
    check(all_reduce, &x, &sums, &[6.0; 3])?;
    check(all_reduce_max, &x, &[4.0, 7.0, 9.0], &from([2, 1, 0]))?;
    check(all_reduce_min, &x, &[1.0, 5.0, 3.0], &from([0, 0, 1]))?;
    check(all_gather, &x, rows.as_flattened(), &[6.0; 3])?;
    check(reduce_scatter, &x, &[sums[r]], &[1.0, 2.0, 3.0])?;
    check(|x| broadcast(x, 1), &x, &rows[1], &from([1; 3]))
}

fn trees() -> Result<()> {
    let r = rank() as f32;
    let sparse = array([[r, 0.0]]).to_storage(Storage::Csr);
    let tree = (array([[r, 2.0 * r]]), array(rank() as i32), array(3.0 * r), sparse);
    let read = |tree: &(Array, Array, Array, Array)| {
        assert_eq!((tree.0.shape(), tree.3.storage()), (vec![1, 2], Storage::Csr));
        Ok::<_, jounce::Error>((tree.0.to_vec()?, tree.1.item()?, tree.2.item()?, tree.3.to_vec()?))
    };
    assert_eq!(
        read(&average(&tree))?,
        (vec![1.0f32, 2.0], rank() as i32, 3.0f32, vec![1.0f32, 0.0])
    );
    assert_eq!(read(&replicate(&tree, 2))?, (vec![2.0, 4.0], 2, 6.0, vec![2.0, 0.0]));
    let stored_zeros = sparse::csr(
        zeros(rank() + 1),
        arange(rank() + 1),
        array([0, 0, rank() as i64 + 1]),
        [2, 3],
    );
    let (rows, columns) = replicate(&(stored_zeros.clone(), stored_zeros.t()), 1);
    for copy in [rows, columns] {
        assert_eq!(copy.indices().to_vec::<i64>()?, [0, 1]);
        assert_eq!(copy.indptr().to_vec::<i64>()?, [0, 0, 2]);
    }

    assert_eq!(shard(&arange(6)).to_vec::<i64>()?, [[0, 1], [2, 3], [4, 5]][rank()]);
    assert_eq!(shard_range(8), [0..3, 3..6, 6..8][rank()]);
    let error = shard(&ones(4)).check().unwrap_err();
    assert_eq!(error.cause, "3 ranks cannot have equal parts of f32[4]; see shard_range");

    random::seed(1);
    let shared = random::uniform(()).item::<f32>()?;
    random::seed(1);
    shard_random()?;
    let draws = all_gather(&random::uniform(())).to_vec::<f32>()?;
    assert!(draws[0] == shared && !draws[1..].contains(&shared) && draws[1] != draws[2]);
    Ok(())
}

fn row_sparse_gradients() -> Result<()> {
    let step = hybridize_mut(|table: &mut Array, words: &Array| {
        let slope = average(&grad(|table: &Array| table.embedding(words).sum(..) * 3)(&*table));
        *table -= &slope;
        slope
    });
    let mut table = zeros([100_000, 2]);
    // The ranks have different numbers of distinct rows.
    let words = array([[7, 7, 7], [99_999, 7, 3], [3, 3, 50]][rank()]);
    for _ in 0..2 {
        let slope = step(&mut table, &words);
        assert_eq!(slope.storage(), Storage::RowSparse);
        assert_eq!(slope.indices().to_vec::<i64>()?, [3, 7, 50, 99_999]);
        assert_eq!(slope.data().to_vec::<f32>()?, [3.0, 3.0, 4.0, 4.0, 1.0, 1.0, 1.0, 1.0]);
    }
    assert_eq!(table.to_vec::<f32>()?[12..16], [0.0, 0.0, -8.0, -8.0]);

    let none = sparse::zeros(Storage::RowSparse, [4, 1], DType::F32);
    assert_eq!(average(&none).nnz()?, 0);
    let one =
        if rank() == 1 { sparse::row_sparse(array([[6.0f32]]), array([2]), [4, 1]) } else { none };
    assert_eq!(average(&one).to_vec::<f32>()?, [0.0, 0.0, 2.0, 0.0]);
    Ok(())
}

fn ranks_read_different_things() -> Result<()> {
    let x = array([rank() as f32]);
    // These have one type, so that only their values would show a swap.
    let sums = [all_reduce(&x), all_reduce(&(&x * 10)), all_reduce(&(&x * 100))];
    println!("{}", sums[2 - rank()]);
    assert_eq!(sums[rank()].item::<f32>()?, [3.0, 30.0, 300.0][rank()]);

    // Each rank returns another one, and the third is ready before the second.
    let step = hybridize(|x: &Array| {
        let first = all_reduce(x);
        [first.clone(), all_reduce(&(first + x)), all_reduce(&(x * 100))][rank()].clone()
    });
    assert_eq!(step(&x).item::<f32>()?, [3.0, 12.0, 300.0][rank()]);
    Ok(())
}

fn a_loop() -> Result<()> {
    let grown = iterate(3, |x: &Array| all_reduce(x) + x, &array(rank() as f32));
    assert_eq!(grown.item::<f32>()?, (rank() + 3 + 12 + 48) as f32);
    Ok(())
}
