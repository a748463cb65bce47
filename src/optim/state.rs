//! What a first-order optimiser remembers, and how a rule reaches arrays of any dtype and storage.

use std::mem::{replace, take};

use jounce_ir::{DType, Error, Op, Origin, Result, Sparse, Storage};

use super::rule::Rule;
use super::{Parameters, components, from_components, precision, require_size, widened};
use crate::array::{Source, caller, named};
use crate::ops::ensure;
use crate::trace::needs_history;
use crate::{Array, Tree, hybridize_mut, sparse, tree};

/// The state of any [`Optimiser`](super::Optimiser).
#[derive(Clone, Tree)]
pub struct State {
    pub(super) rule: Rule,
    pub(super) rate: Array,
    pub(super) steps: Array,
    /// For each parameter, the arrays that the rule keeps.
    moments: Vec<Vec<Array>>,
}

/// All that a step changes: the optimiser and the parameters.
type Changing = (State, Vec<Array>);

type Step = Box<dyn Fn(&mut Changing, &Vec<Array>)>;

impl State {
    #[track_caller]
    pub(super) fn new(rule: Rule, model: &impl Tree, rate: f64) -> Self {
        Self::for_parameters(rule, &Parameters::of(model).get(model), rate)
    }

    #[track_caller]
    fn for_parameters(rule: Rule, parameters: &[Array], rate: f64) -> Self {
        let zeros = |like: &Array| match like.ty() {
            Ok(ty) => like.beside(sparse::zeros(ty.storage, &ty.shape, ty.dtype.working())),
            Err(error) => Array::failed(error),
        };
        let moments = |parameter| (0..rule.moments()).map(|_| zeros(parameter)).collect();
        let rate = named("optimiser", || {
            require_size("rate", rate)?;
            Ok(Array::full((), rate, precision(parameters)))
        });
        let steps = Array::zeros((), DType::I64);
        Self { rule, rate, steps, moments: parameters.iter().map(moments).collect() }
    }

    #[track_caller]
    pub(super) fn update<T: Tree>(&mut self, model: &mut T, gradients: &T) {
        let chosen = Parameters::of(model);
        let slopes = tree::same_structure(model, gradients).then(|| chosen.get(gradients));
        // The parameters are moved out, since an array that has a second handle is not overwritten.
        let (mut parameters, hole) = (Vec::new(), Array::zeros((), DType::F32));
        let names = chosen.among(model.labels()).into_iter().map(|label| label.name).collect();
        chosen.visit_mut(model, |leaf| parameters.push(replace(leaf, hole.clone())));
        chosen.set(model, self.update_list(parameters, names, slopes, caller("update")));
    }

    fn update_list(
        &mut self,
        parameters: Vec<Array>,
        names: Vec<String>,
        slopes: Option<Vec<Array>>,
        origin: Option<Origin>,
    ) -> Vec<Array> {
        let cause =
            "the gradients differ from the model in a length, a key, a variant or a plain field";
        let slopes = slopes.ok_or_else(|| Error::new("update", cause));
        let slopes =
            slopes.and_then(|slopes| self.check(&parameters, &names, &slopes).map(|()| slopes));
        let moments = take(&mut self.moments);
        let mut changing = (Self { moments, ..self.clone() }, parameters);
        match slopes {
            Err(error) => changing.visit_mut(&mut |leaf| leaf.fail(error.clone().at(origin))),
            Ok(slopes) if changing.leaves().into_iter().chain(&slopes).any(needs_history) => {
                step(&mut changing, &slopes);
            }
            Ok(slopes) => step_at_once(&mut changing, &slopes),
        }
        *self = changing.0;
        changing.1
    }

    fn check(&self, parameters: &[Array], names: &[String], slopes: &[Array]) -> Result<()> {
        self.rule.check()?;
        self.leaves().into_iter().try_for_each(Array::check)?;
        let (have, want) = (parameters.len(), self.moments.len());
        ensure!(
            have == want,
            "the optimiser was made for {want} parameters, but the model has {have}"
        );
        for (i, (parameter, slope)) in parameters.iter().zip(slopes).enumerate() {
            let (ty, slope) = (parameter.ty()?, slope.ty()?);
            let name = if names[i].is_empty() { "the parameter" } else { &names[i] };
            let is_float = slope.dtype.kind() == ty.dtype.kind();
            ensure!(
                is_float && slope.shape == ty.shape,
                "{name} is {ty}, but its gradient is {slope}"
            );
            for moment in &self.moments[i] {
                let moment = moment.ty()?;
                ensure!(
                    (moment.dtype, &moment.shape) == (ty.dtype.working(), &ty.shape),
                    "{name} is {ty}, but the optimiser was made for {moment}"
                );
            }
        }
        Ok(())
    }
}

/// Outside a traced function a step is a program of its own, so that it too works in place.
fn step_at_once(changing: &mut Changing, slopes: &Vec<Array>) {
    thread_local! {
        static COMPILED: Step =
            Box::new(hybridize_mut(|changing, slopes: &Vec<Array>| step(changing, slopes)));
    }
    let mark = |parameter: &Array| match parameter.0.source {
        Source::Leaf(_, storage) => Some(storage),
        _ => None,
    };
    let marks: Vec<_> = changing.1.iter().map(mark).collect();
    COMPILED.with(|step| step(changing, slopes));
    // What `record` followed before the step, it follows after it.
    for (parameter, mark) in changing.1.iter_mut().zip(marks) {
        if let Some(Ok(marked)) = mark.map(|storage| parameter.leaf(storage)) {
            *parameter = marked;
        }
    }
}

/// Takes one step, with arguments that have been checked.
fn step((state, parameters): &mut Changing, slopes: &[Array]) {
    state.steps += 1;
    for ((parameter, moments), slope) in parameters.iter_mut().zip(&mut state.moments).zip(slopes) {
        let (storage, dtype) = (parameter.storage(), parameter.dtype().working());
        let pattern = match slope.storage() {
            _ if storage.is_compressed() => Some(parameter.clone()),
            Storage::RowSparse => Some(slope.clone()),
            _ => None,
        };
        let targets: Vec<_> = [parameter].into_iter().chain(moments).collect();

        // With a pattern, lowering computes these dense formulas only where it stores something.
        let dense = |x: &Array| components(&widened(&x.to_storage(Storage::Dense)));
        let old: Vec<_> = targets.iter().map(|target| dense(target)).collect();
        let [rate, count] = [&state.rate, &state.steps].map(|x| x.astype(dtype.real()));
        let step_component = |(part, slope): (usize, &Array)| {
            let old: Vec<_> = old.iter().map(|parts| parts[part].clone()).collect();
            state.rule.step(&old, slope, &rate, &count)
        };
        let new: Vec<_> =
            dense(&slope.astype(dtype)).iter().enumerate().map(step_component).collect();
        for (i, target) in targets.into_iter().enumerate() {
            let value = from_components(new.iter().map(|values| values[i].clone()));
            *target = stored(target, &value.astype(target.dtype()), pattern.as_ref());
        }
    }
}

/// `new` where the pattern stores something and `old` elsewhere, in the storage of `old`.
fn stored(old: &Array, new: &Array, pattern: Option<&Array>) -> Array {
    let mask = |x: &Array, pattern| Array::apply(Op::Sparse(Sparse::Mask), &[x, pattern]);
    match pattern {
        None => new.to_storage(old.storage()),
        Some(pattern) if old.storage().is_compressed() => mask(new, pattern),
        Some(rows) => old + mask(&(new - old.to_storage(Storage::Dense)), rows),
    }
}
