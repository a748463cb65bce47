//! Views, which only rearrange lists of elements.

use jounce_ir::Op;

use super::elements::{Array, Element};
use crate::layout::Along;

/// An operand: its sizes and its elements.
pub type Shaped<'a> = (&'a [usize], &'a [Element]);

/// The elements of a view of real arrays, which has these sizes. There are none if `op` is not a
/// view, or has a start that is not a constant in range.
pub fn view(op: &Op, operands: &[Shaped], sizes: &[usize]) -> Option<Array> {
    let &(from, x) = operands.first()?;
    let stride = |axis: usize| Along::new(from, axis).inner;
    Some(match *op {
        Op::Reshape(_) => x.to_vec(),
        Op::Broadcast { axes, .. } => {
            let mut own = (0..from.len()).map(stride);
            let of = |axis| if axes.contains(axis) { Some(0) } else { own.next() };
            strided(x, sizes, (0..sizes.len()).map_while(of))
        }
        Op::Permute(ref order) => strided(x, sizes, order.iter().map(|&axis| stride(axis))),
        Op::Slice { axis, step, .. } => {
            places(from, axis, operands[1].1[0], step, sizes[axis])?.map(|i| x[i]).collect()
        }
        Op::Pad { axis, step, .. } => {
            let mut padded = vec![Element::Constant([0; 8]); sizes.iter().product()];
            let places = places(sizes, axis, operands[1].1[0], step, from[axis])?;
            places.zip(x).for_each(|(i, &element)| padded[i] = element);
            padded
        }
        Op::Concat(axis) => {
            let (outer, mut joined) = (Along::new(sizes, axis).outer, Array::new());
            for row in 0..outer {
                for (_, x) in operands {
                    joined.extend(&x[row * x.len() / outer..][..x.len() / outer]);
                }
            }
            joined
        }
        _ => return None,
    })
}

fn strided(x: &[Element], sizes: &[usize], strides: impl Iterator<Item = usize>) -> Array {
    let places = sizes.iter().zip(strides).fold(vec![0], |places, (&size, stride)| {
        places.iter().flat_map(|place| (0..size).map(move |i| place + i * stride)).collect()
    });
    places.into_iter().map(|place| x[place]).collect()
}

/// Where the elements of a slice are in the whole array.
fn places(
    whole: &[usize],
    axis: usize,
    start: Element,
    step: i64,
    len: usize,
) -> Option<impl Iterator<Item = usize>> {
    let Element::Constant(start) = start else { return None };
    let Along { outer, len: size, inner } = Along::new(whole, axis);
    let entry = |i: usize| {
        let entry = (i as i64).checked_mul(step)?.checked_add(i64::from_ne_bytes(start))?;
        usize::try_from(entry).ok().filter(|&entry| entry < size)
    };
    let entries: Vec<usize> = (0..len).map(entry).collect::<Option<_>>()?;
    let firsts = (0..outer * len).map(move |i| (i / len * size + entries[i % len]) * inner);
    Some(firsts.flat_map(move |first| first..first + inner))
}
