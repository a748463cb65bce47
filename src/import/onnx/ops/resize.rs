//! Resizing and resampling.

use super::Rule::Like;
use super::shape::axes_or_all;
use super::{MAX_WINDOW, Node, Table, along, positions, wide};
use crate::import::budget;
use crate::import::onnx::node::fixed;
use crate::{Array, DType, Dim, Result, SliceItem, array, select};

pub const TABLE: Table =
    &[("Resize", Like(resize)), ("Upsample", Like(resize)), ("GridSample", Like(grid_sample))];

/// The most weights that are tabulated for one axis.
const MAX_WEIGHTS: f64 = (1 << 24) as f64;

/// How one axis is resized.
struct Stretch {
    axis: usize,
    scale: f64,
    /// The new length, if it is stated and does not follow from the scale.
    len: Option<usize>,
}

/// How values between the entries are found.
struct Method {
    mode: &'static str,
    coordinates: &'static str,
    rounding: &'static str,
    cubic: f64,
    antialias: bool,
    exclude_outside: bool,
}

impl Method {
    fn of(n: &Node) -> Result<Self> {
        let (coordinates, rounding): (&[_], &[_]) = match n.opset() {
            ..11 => (&["asymmetric"], &["floor"]),
            _ => (
                &[
                    "half_pixel",
                    "half_pixel_symmetric",
                    "pytorch_half_pixel",
                    "align_corners",
                    "asymmetric",
                ],
                &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
            ),
        };
        // It applies only to a region of interest, which is refused.
        n.ignore(&["extrapolation_value"]);
        Ok(Self {
            mode: n.choice("mode", &["nearest", "linear", "cubic"])?,
            coordinates: n.choice("coordinate_transformation_mode", coordinates)?,
            rounding: n.choice("nearest_mode", rounding)?,
            cubic: n.get("cubic_coeff_a", -0.75)?,
            antialias: n.get("antialias", false)?,
            exclude_outside: n.get("exclude_outside", false)?,
        })
    }

    /// Where entry `i` of `new` lies among the `old` ones.
    fn source(&self, i: f64, old: f64, new: f64, scale: f64) -> f64 {
        let centered = (i + 0.5) / scale - 0.5;
        match self.coordinates {
            "align_corners" | "pytorch_half_pixel" if new == 1.0 => 0.0,
            "align_corners" => i * (old - 1.0) / (new - 1.0),
            "asymmetric" => i / scale,
            "half_pixel_symmetric" => centered + (old - new / scale) / 2.0,
            _ => centered,
        }
    }

    fn nearest(&self, source: f64) -> f64 {
        // Division may leave a source just short of the whole or half number that it is.
        let source = (source * 2e9).round() / 2e9;
        match self.rounding {
            "floor" => source.floor(),
            "ceil" => source.ceil(),
            "round_prefer_ceil" => (source + 0.5).floor(),
            _ => (source - 0.5).ceil(),
        }
    }

    /// The weight of an entry at this distance.
    fn weight(&self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), self.cubic);
        match self.mode {
            "linear" => (1.0 - x).max(0.0),
            _ if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            _ if x < 2.0 => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 0.0,
        }
    }

    fn apply(&self, x: &Array, &Stretch { axis, scale, len }: &Stretch) -> Result<Array> {
        ensure!(scale > 0.0 && scale.is_finite(), "the scale {scale} is not positive");
        let repeats =
            (self.mode, self.coordinates, self.rounding) == ("nearest", "asymmetric", "floor");
        if scale.fract() == 0.0 && (repeats || scale == 1.0) {
            return Ok(x.repeat(scale as usize, axis));
        }
        let old = fixed(&x.try_dims()?[axis])? as f64;
        // Scales are `f32`, and so is this product in the runtimes.
        let new = len.map_or(f64::from((old as f32 * scale as f32).floor()), |len| len as f64);
        supported!(
            self.coordinates != "align_corners"
                || len.is_some()
                || (old * scale - new).abs() < 1e-4,
            "align_corners with a fractional length, on which runtimes disagree"
        );
        let squeeze = if self.antialias { scale.min(1.0) } else { 1.0 };
        let reach = (if self.mode == "cubic" { 2.0 } else { 1.0 } / squeeze).ceil();
        let is_small = new * reach < MAX_WEIGHTS && reach < MAX_WINDOW as f64;
        supported!(
            is_small,
            "resizing {old} entries to {new}, over the limit of {MAX_WEIGHTS} weights or a radius of {MAX_WINDOW}"
        );
        // Each offset takes a few nodes, and two tables that are as long as the result.
        budget::add_nodes((2.0 * reach * (1.0 + new / 128.0)) as usize)?;
        let sources: Vec<_> =
            (0..new as usize).map(|i| self.source(i as f64, old, new, scale)).collect();
        let entries = |at: &dyn Fn(f64) -> f64| {
            let index = |&source: &f64| at(source).min(old - 1.0).max(0.0) as i64;
            x.take(array(sources.iter().map(index).collect::<Vec<_>>()), axis)
        };
        if self.mode == "nearest" {
            return Ok(entries(&|source| self.nearest(source)));
        }
        let offsets = || (1 - reach as i64..=reach as i64).map(|offset| offset as f64);
        let weight = |source: f64, offset: f64| {
            let at = source.floor() + offset;
            let is_left_out = self.exclude_outside && !(0.0..old).contains(&at);
            if is_left_out { 0.0 } else { self.weight((at - source) * squeeze) }
        };
        let totals: Vec<f64> =
            sources.iter().map(|&s| offsets().map(|o| weight(s, o)).sum()).collect();
        let term = |offset: f64| {
            let weights = sources.iter().zip(&totals).map(|(&s, total)| weight(s, offset) / total);
            let weights = match x.dtype() {
                DType::F64 => array(weights.collect::<Vec<_>>()),
                _ => array(weights.map(|weight| weight as f32).collect::<Vec<_>>()),
            };
            entries(&|source| source.floor() + offset) * along(&weights, axis, x.ndim())
        };
        Ok(offsets().skip(1).fold(term(1.0 - reach), |sum, offset| sum + term(offset)))
    }
}

fn resize(n: &Node) -> Result<Array> {
    let (x, method) = (wide(n, 0)?, Method::of(n)?);
    let is_nearest = method.mode == "nearest";
    supported!(is_nearest || x.dtype().is_differentiable(), "interpolating integers");
    stretches(n)?.iter().try_fold(x, |x, stretch| {
        supported!(
            n.opset() >= 11 || !is_nearest || stretch.scale >= 1.0,
            "shrinking before opset 11"
        );
        method.apply(&x, stretch)
    })
}

fn stretches(n: &Node) -> Result<Vec<Stretch>> {
    let shape = n.input(0)?.dims();
    let axes = axes_or_all(n.attribute("axes")?, shape.rank())?;
    let policy = n.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    // Input 1 is the scales, or later a region of interest that the supported modes do not use.
    n.optional(1);
    let scales = match n.opset() {
        ..9 => n.required("scales")?,
        9..11 => n.floats(1)?,
        _ => n.given(2, Node::floats)?.unwrap_or_default(),
    };
    if !scales.is_empty() {
        ensure!(scales.len() == axes.len(), "{scales:?} is not a scale for each axis");
        let stretch = |(axis, scale)| Stretch { axis, scale, len: None };
        return Ok(axes.into_iter().zip(scales).map(stretch).collect());
    }
    let sizes = n.sizes(3)?;
    ensure!(sizes.len() == axes.len(), "{sizes:?} is not a size for each axis");
    let stretch = |(axis, size): (usize, Dim)| {
        let times = size.floor_div(&shape[axis]);
        if let Some(times) = times.fixed().filter(|&n| n > 0 && &times * &shape[axis] == size) {
            return Ok(Stretch { axis, scale: times as f64, len: size.fixed() });
        }
        let (old, new) = (fixed(&shape[axis])?, fixed(&size)?);
        Ok(Stretch { axis, scale: new as f64 / old as f64, len: Some(new) })
    };
    let mut stretches = axes.into_iter().zip(sizes).map(stretch).collect::<Result<Vec<_>>>()?;
    let pick = if policy == "not_larger" { f64::min } else { f64::max };
    let common = stretches.iter().map(|stretch| stretch.scale).reduce(pick);
    if let Some(scale) = common.filter(|_| policy != "stretch") {
        for stretch in &mut stretches {
            let len = (scale * fixed(&shape[stretch.axis])? as f64).round() as usize;
            (stretch.scale, stretch.len) = (scale, Some(len));
        }
    }
    Ok(stretches)
}

/// The entries along one axis that a grid's points take from, each with its weight.
fn taps(n: &Node, grid: &Array, len: &Dim) -> Result<Vec<(Array, Array)>> {
    let modes = if n.opset() < 20 { ["bilinear", "nearest"] } else { ["linear", "nearest"] };
    let padding = n.choice("padding_mode", &["zeros", "border", "reflection"])?;
    let last = Array::full((), len, grid.try_dtype()?) - 1;
    // The edges of the image, where the grid is -1 and 1.
    let low = if n.get("align_corners", false)? { 0.0 } else { -0.5 };
    let span = &last - 2.0 * low;
    let mut offset = (grid + 1.0) / 2.0 * &span;
    if padding == "reflection" {
        offset = &span - (offset % (&span * 2.0).maximum(1) - &span).abs();
    }
    let at = if padding == "zeros" { offset + low } else { (offset + low).clip(0, &last) };
    let fraction = &at - at.floor();
    let taps = match n.choice("mode", &modes)? {
        "nearest" => vec![(at.rint(), crate::ones_like(&at))],
        _ => vec![(at.floor(), 1.0 - &fraction), (at.floor() + 1.0, fraction)],
    };
    let inside = |(at, weight): (Array, Array)| {
        (at.clip(0, &last).astype(DType::I64), select(at.ge(0) & at.le(&last), weight, 0))
    };
    Ok(taps.into_iter().map(inside).collect())
}

fn grid_sample(n: &Node) -> Result<Array> {
    let (x, grid) = (wide(n, 0)?, wide(n, 1)?);
    let rank = x.ndim();
    supported!(
        (3..=5).contains(&rank) && x.dtype().is_differentiable(),
        "{}{}",
        x.dtype(),
        x.dims()
    );
    ensure!(
        grid.ndim() == rank && grid.dims()[rank - 1].fixed() == Some(rank - 2),
        "the grid {} does not fit {}",
        grid.dims(),
        x.dims()
    );
    let batch = SliceItem::from(positions(&x.dims()[0], 0, rank - 1));
    let mut corners = vec![(vec![batch], array(1.0f32))];
    for axis in 2..rank {
        let taps = taps(n, &grid.take(rank - 1 - axis, -1), &x.dims()[axis])?;
        let pairs = corners.iter().flat_map(|corner| taps.iter().map(move |tap| (corner, tap)));
        corners = pairs
            .map(|((items, weight), (at, own))| ([&items[..], &[at.into()]].concat(), weight * own))
            .collect();
    }
    let pixels = x.moveaxis(1, -1);
    let terms = corners.iter().map(|(items, weight)| pixels.slice(items) * weight.expand_dims(-1));
    Ok(terms.fold(array(0.0f32), |sum, term| sum + term).moveaxis(-1, 1))
}
