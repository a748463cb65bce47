//! Small shaders that find out what a driver's compiler does, since no driver says.

use jounce_ir::{DType, Result};

use super::legalise::{Dialect, Floats, Fma};
use crate::gpu::backend::{ALIGN, Backend, Place};
use crate::gpu::builder::Num;
use crate::gpu::draft::Draft;
use crate::lanes::{Lane, LaneOp};

/// The dialect of a device that so far compiles with [`Dialect::FAITHFUL`].
pub fn dialect(gpu: &dyn Backend) -> Result<Dialect> {
    let has_f64 = gpu.limits().f64;
    let draft = Draft::new(32);
    let lanes = if has_f64 { &[Lane::F32, Lane::F64][..] } else { &[Lane::F32] };
    let ask = |&lane: &Lane| [fuses(&draft, lane), divides_well(&draft, lane)];
    let mut answers: Vec<_> = lanes.iter().flat_map(ask).collect();
    // It goes last, since a driver that cuts this loop cuts all that follow.
    answers.push(finishes_loops(&draft));
    let mut bytes = vec![0; answers.len()];
    let array = draft.array(0, DType::Bool);
    draft.only_if(Some(draft.thread().eq(0)), || {
        for (at, answer) in (0..).zip(answers) {
            array.store(draft.int(Lane::I32, at), answer);
        }
    });
    let place = Place { allocation: 0, offset: 0, bytes: ALIGN };
    let memory = gpu.allocate(ALIGN)?;
    gpu.prepare(&[draft.finish("probe", 1)], &[place])?.launch(&[&memory])?;
    gpu.download(&memory, &mut bytes)?;

    let floats = |at: usize, emulation| Floats {
        fma: if bytes[at] != 0 { Fma::Native } else { emulation },
        divides_well: bytes[at + 1] != 0,
    };
    Ok(Dialect {
        single: floats(0, if has_f64 { Fma::Wide } else { Fma::Split }),
        double: has_f64.then(|| floats(2, Fma::Split)),
        cuts_loops: bytes.last() == Some(&0),
    })
}

/// Whether `fma` rounds once: then it finds the error in a rounded product.
fn fuses(draft: &Draft, lane: Lane) -> Num<'_> {
    let float = |value| draft.int(Lane::I32, value).to(lane);
    let third = float(1) / float(3);
    !third.op(LaneOp::Fma, &[third, (third * third).op(LaneOp::Neg, &[])]).eq(float(0))
}

/// Whether a thousand quotients and square roots have the host's bits, by a hash of them all.
fn divides_well(draft: &Draft, lane: Lane) -> Num<'_> {
    const END: i32 = 1024;
    let is_single = lane == Lane::F32;
    let range = [1, END.into(), 1].map(|bound| draft.int(Lane::I32, bound));
    let found = draft.fold(range, &[draft.int(Lane::I32, 0)], |i, hash| {
        let [a, b] = [i * 4099 + 17, i].map(|number| number.to(lane));
        let bits = if is_single { Lane::I32 } else { Lane::I64 };
        let words = [a / b, a.op(LaneOp::Sqrt, &[])].map(|x| x.bitcast(bits).to(Lane::I32));
        vec![words.into_iter().fold(hash[0], |hash, word| hash * 31 + word)]
    });
    // A double has digits enough that rounding it again to a single does no harm.
    let word = |x: f64| if is_single { (x as f32).to_bits() as i32 } else { x.to_bits() as i32 };
    let operands = (1..END).map(|i| [i * 4099 + 17, i].map(f64::from));
    let words = operands.flat_map(|[a, b]| [a / b, a.sqrt()]).map(word);
    found[0].eq(words.fold(0i32, |hash, word| hash.wrapping_mul(31).wrapping_add(word)))
}

/// Whether a loop gets past 65,535 iterations. It counts in floats, which no compiler can skip.
fn finishes_loops(draft: &Draft) -> Num<'_> {
    let range = [0, 70_000, 1].map(|bound| draft.int(Lane::I32, bound));
    let [zero, end, one] = range.map(|bound| bound.to(Lane::F32));
    draft.fold(range, &[zero], |_, count| vec![count[0] + one])[0].eq(end)
}
