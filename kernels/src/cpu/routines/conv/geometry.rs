//! From the shapes of a convolution to the contractions that compute it.

use jounce_ir::{Conv, Result, Role, Slide};

use super::contraction::{Axis, Contraction};
use super::margins::Margins;
use crate::buffer::scratch;
use crate::layout::Layout;

#[derive(Clone, Debug)]
pub(super) struct Geometry {
    pub result: Role,
    pub slides: Vec<Slide>,
    /// By role.
    layouts: [Layout; 3],
}

impl Geometry {
    pub fn new(op: &Conv, operands: [&Layout; 2], result: &[usize]) -> Self {
        let mut layouts = op.by_role(operands.map(Layout::clone), Layout::contiguous(result));
        // An axis of length 1 may come with any stride.
        for role in [Role::Input, Role::Output] {
            layouts[role as usize] = Layout::contiguous(&layouts[role as usize].sizes);
        }
        Self { result: op.result, slides: op.slides.clone(), layouts }
    }

    pub fn layout(&self, role: Role) -> &Layout {
        &self.layouts[role as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.layouts.iter().any(|layout| layout.elements() == 0)
    }

    /// The zeros around the left factor that keep every window inside it.
    pub fn margins(&self, element: usize) -> Margins {
        let [x, w, y] = self.layouts.each_ref().map(|layout| &layout.sizes);
        let widths = self.slides.iter().enumerate().map(|(i, slide)| {
            let (Slide { stride, dilation, padding }, len, places) = (*slide, x[i + 1], y[i + 1]);
            let span = (w[i] - 1) * dilation;
            if self.result == Role::Input {
                let end = (len - 1 + padding) / stride + 1;
                [span.saturating_sub(padding) / stride, end.saturating_sub(places)]
            } else {
                [padding, ((places - 1) * stride + span + 1).saturating_sub(padding + len)]
            }
        });
        Margins::new(if self.result == Role::Input { y } else { x }, widths.collect(), element)
    }

    /// Calls `run` with contractions that write each element of the result once.
    pub fn contractions(
        &self,
        margins: &Margins,
        run: impl Fn(Contraction) -> Result<()>,
    ) -> Result<()> {
        let padded = margins.strides();
        match self.result {
            Role::Input => self.phases(margins, &padded, run),
            Role::Weights | Role::Output => run(self.forward(&padded)),
        }
    }

    /// The patches times the weights, or their transpose times the output.
    fn forward(&self, padded: &[isize]) -> Contraction {
        let ([_, w, y], count) = (&self.layouts, self.slides.len());
        let mut places = vec![Axis::of(y, 0, padded[0])];
        let mut window = Vec::new();
        for (i, slide) in self.slides.iter().enumerate() {
            places.push(Axis::of(y, i + 1, padded[i + 1] * slide.stride as isize));
            window.push(Axis::of(w, i, padded[i + 1] * slide.dilation as isize));
        }
        window.push(Axis::of(w, count, 1));
        let (rows, terms, right, result) = if self.result == Role::Output {
            (places, window, w, y)
        } else {
            (window, places, y, w)
        };
        let (group, channel) = (count + 1, count + 2);
        let contraction = Contraction {
            start: [0; 3],
            rows,
            terms,
            columns: y.sizes[channel],
            step: right.strides[channel],
            groups: y.sizes[group],
            next: [padded[group], right.strides[group], result.strides[group]],
            is_depthwise: false,
        };
        contraction.arranged()
    }

    /// The places of the input that are a whole number of strides apart meet the same entries of
    /// the window. So each such phase is a plain convolution of the output, with a smaller window.
    fn phases(
        &self,
        margins: &Margins,
        padded: &[isize],
        run: impl Fn(Contraction) -> Result<()>,
    ) -> Result<()> {
        let ([x, w, _], count) = (&self.layouts, self.slides.len());
        let (group, channel) = (count + 1, count + 2);
        let channels = Contraction {
            start: [0; 3],
            rows: vec![Axis::of(x, 0, padded[0])],
            terms: vec![Axis::of(w, channel, 1)],
            columns: x.sizes[channel],
            step: w.strides[count],
            groups: x.sizes[group],
            next: [padded[group], w.strides[group], x.strides[group]],
            is_depthwise: false,
        };
        let tables = (0..count).map(|axis| self.taps(axis)).collect::<Result<Vec<_>>>()?;
        for mut number in 0..tables.iter().map(Vec::len).product() {
            let mut sums = channels.clone();
            for (i, (table, slide)) in tables.iter().zip(&self.slides).enumerate() {
                let (Slide { stride, dilation, padding }, pitch) = (*slide, padded[i + 1]);
                let phase = number % table.len();
                let [taps, first, gap] = table[phase];
                let behind = (phase + padding) as isize - (first * dilation) as isize;
                sums.start[0] += (behind / stride as isize + margins.before(i)) * pitch;
                sums.start[1] += first as isize * w.strides[i];
                sums.start[2] += phase as isize * x.strides[i + 1];
                let len = (x.sizes[i + 1] - phase).div_ceil(stride);
                sums.rows.push(Axis {
                    len,
                    left: pitch,
                    other: x.strides[i + 1] * stride as isize,
                });
                let left = -((gap * dilation / stride) as isize) * pitch;
                sums.terms.push(Axis { len: taps, left, other: gap as isize * w.strides[i] });
                number /= table.len();
            }
            run(sums.arranged())?;
        }
        Ok(())
    }

    /// For each phase of a spatial axis, the entries of the window that it meets: how many, the
    /// first, and the distance between them.
    fn taps(&self, axis: usize) -> Result<Vec<[usize; 3]>> {
        let ([x, w, _], Slide { stride, dilation, padding }) = (&self.layouts, self.slides[axis]);
        let mut table = scratch::zeros::<[usize; 3]>(stride.min(x.sizes[axis + 1]))?;
        for tap in 0..w.sizes[axis] {
            let phase = (tap * dilation + stride - padding % stride) % stride;
            if let Some([count, first, gap]) = table.get_mut(phase) {
                match *count {
                    0 => *first = tap,
                    1 => *gap = tap - *first,
                    _ => {}
                }
                *count += 1;
            }
        }
        Ok(table)
    }
}
