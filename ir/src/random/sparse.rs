//! Random graphs on square matrices in every storage.

use fastrand::Rng;

use crate::{DType, Graph};

/// Each makes `Y` from the earlier values `A` and `B`. `S` is a storage, `N` an axis, and `L` the
/// length of the axes.
const STEPS: [&str; 15] = [
    "Y = add A B",
    "Y = sub A B",
    "Y = mul A B",
    "Y = matmul A B",
    "Y = permute A [1,0]",
    "Y = to_storage A storage=S",
    "Y = mask A x0",
    "Y = mask A x2",
    "Y = gather A i batch=0",
    "Y = scatter_add A i B batch=0",
    "Yt = reduce_sum A axes=[N]; Y = broadcast Yt [L,L] axes=[N]",
    "Yt = slice A o axis=N len=2 step=-1; Y = pad Yt o axis=N len=L step=1",
    "Yt = concat A B axis=N; Y = slice Yt o axis=N len=L step=2",
    "Yt = extract A i storage=row_sparse; Y = assemble Yt j [L,L] storage=row_sparse",
    "Yt = extract A i j storage=csr; Y = assemble Yt j i [L,L] storage=csc",
];

/// A graph of up to eight steps on matrices with `len` rows and columns, where `len` is at least 3.
///
/// Its inputs are a csr, a csc, a row-sparse and a dense matrix, and two lists of `len` indices. If
/// no element of the matrices exceeds 3 in magnitude, no sum along the way exceeds `limit`.
pub fn sparse_graph(seed: u64, dtype: DType, len: usize, limit: f64) -> Graph {
    let mut rng = Rng::with_seed(seed);
    let matrix = format!("{dtype}[{len},{len}]");
    let mut text = format!(
        "x0 = input csr {matrix}; x1 = input csc {matrix}; x2 = input row_sparse {matrix}
         x3 = input {matrix}; i = input i64[{len}]; j = input i64[{len}]; o = const 1:i64;"
    );
    let mut bounds = vec![3.0; 4];
    for _ in 0..8 {
        let (step, n) = (STEPS[rng.usize(..STEPS.len())], bounds.len());
        let (a, b) = (rng.usize(n - 3..n), rng.usize(..n));
        let (x, y, terms): (f64, f64, _) = (bounds[a], bounds[b], len as f64);
        let has = |op: &str| step.contains(op);
        let bound = match () {
            () if has("matmul") => terms * x * y,
            () if has("mul") => x * y,
            () if has("scatter_add") => x + terms * y,
            () if has("reduce_sum") || has("assemble") => terms * x,
            () => x + if has("B") { y } else { 0.0 },
        };
        if bound <= limit {
            bounds.push(bound);
            text += &step
                .replace('A', &format!("x{a}"))
                .replace('B', &format!("x{b}"))
                .replace('S', ["csr", "csc", "row_sparse", "dense"][rng.usize(..4)])
                .replace('N', ["0", "1"][rng.usize(..2)])
                .replace('L', &len.to_string())
                .replace('Y', &format!("x{n}"));
            text.push(';');
        }
    }
    text += &format!("return x{} x{}", bounds.len() - 1, rng.usize(3..bounds.len()));
    text.replace(';', "\n").parse().expect("the steps are well typed")
}
