//! The optimisers that take one step for each gradient. Formulas and defaults are PyTorch's.

use super::rule::{Method, Rule};
use super::state::State;
use super::{number, require_size};
use crate::array::named;
use crate::ops::{Arg, as_array, ensure};
use crate::{Array, Operand, Tree};

/// What [`Sgd`], [`Adam`], [`AdamW`] and [`Adagrad`] can do.
///
/// Each is a [`Tree`] whose leaves are its rate, its count of steps and what it remembers of past
/// gradients. So it can be the state of [`hybridize_mut`](crate::hybridize_mut), and can be saved.
pub trait Optimiser: Tree {
    #[doc(hidden)]
    fn state(&self) -> &State;

    #[doc(hidden)]
    fn state_mut(&mut self) -> &mut State;

    /// Moves the parameters of `model` one step down their gradients. [`Frozen`](crate::Frozen)
    /// and integer leaves stay as they are.
    ///
    /// A parameter that nothing else holds is overwritten in place. Of one whose gradient is
    /// row-sparse, only the stored rows change, and so it is with what the optimiser remembers.
    /// After an error the parameters and the optimiser carry it; see [`Array::recover`].
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = array([1.0f32, 2.0]);
    /// optim::Sgd::new(&w, 0.5).update(&mut w, &array([1.0f32, -1.0]));
    /// assert_eq!(w.to_string(), "[0.5 2.5]");
    /// ```
    #[track_caller]
    fn update<T: Tree>(&mut self, model: &mut T, gradients: &T) {
        self.state_mut().update(model, gradients);
    }

    /// How many updates there have been, as a 0-d `i64`.
    fn steps(&self) -> &Array {
        &self.state().steps
    }

    /// The learning rate, as a 0-d float.
    fn rate(&self) -> &Array {
        &self.state().rate
    }

    /// Changes the learning rate to a number or a 0-d array. No step is traced again for this.
    #[track_caller]
    fn set_rate(&mut self, rate: impl Operand) {
        set_rate(&mut self.state_mut().rate, rate.arg());
    }
}

#[track_caller]
fn set_rate(rate: &mut Array, new: Arg) {
    let new = named("set_rate", || {
        if let Arg::Scalar(value) = new {
            return require_size("rate", value.to()).map(|()| number(value.to(), rate));
        }
        let new = as_array(new)?;
        ensure!(new.try_ndim()? == 0, "the rate is {}, not one number", new.ty()?);
        Ok(new.astype(rate.try_dtype()?))
    });
    match new.check() {
        Ok(()) => *rate = new,
        Err(error) => rate.fail(error),
    }
}

macro_rules! optimisers {
    ($($(#[$doc:meta])* $Name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Tree)]
        pub struct $Name {
            state: State,
        }

        impl Optimiser for $Name {
            fn state(&self) -> &State {
                &self.state
            }

            fn state_mut(&mut self) -> &mut State {
                &mut self.state
            }
        }

        impl $Name {
            /// Sets how strongly each step pulls the parameters towards zero.
            #[must_use]
            pub fn weight_decay(mut self, decay: f64) -> Self {
                self.state.rule.weight_decay = decay;
                self
            }
        }
    )*};
}

optimisers! {
    /// Stochastic gradient descent, with or without momentum. Weight decay adds to the gradient.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = zeros([1]);
    /// let mut sgd = optim::Sgd::with_momentum(&w, 1.0, 0.5);
    /// (0..2).for_each(|_| sgd.update(&mut w, &ones([1])));
    /// assert_eq!(w.to_string(), "[-2.5]");
    /// ```
    Sgd;

    /// Adam (Kingma and Ba, 2015), which divides a running mean of the gradient by the root of one
    /// of its square. Weight decay adds to the gradient.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = zeros([2]);
    /// optim::Adam::new(&w, 0.5).update(&mut w, &array([100.0f32, -0.1]));
    /// assert_eq!(w.round(3).to_string(), "[-0.5  0.5]");
    /// ```
    Adam;

    /// [`Adam`] with a weight decay that shrinks the parameters directly (Loshchilov and Hutter,
    /// 2019), by `rate * decay` of their size in each step.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = ones([1]);
    /// optim::AdamW::new(&w, 0.5).weight_decay(0.5).update(&mut w, &zeros([1]));
    /// assert_eq!(w.to_string(), "[0.75]");
    /// ```
    AdamW;

    /// Adagrad (Duchi, Hazan and Singer, 2011), which divides the gradient by the root of the sum
    /// of all its squares so far. Weight decay adds to the gradient.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let mut w = zeros([1]);
    /// optim::Adagrad::new(&w, 0.5).update(&mut w, &array([4.0f32]));
    /// assert_eq!(w.to_string(), "[-0.5]");
    /// ```
    Adagrad;
}

impl Sgd {
    /// Plain descent for the parameters of `model`.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        Self::with_momentum(model, rate, 0.0)
    }

    /// Descent along a velocity, which each step multiplies by `momentum` and adds the gradient to.
    #[track_caller]
    pub fn with_momentum(model: &impl Tree, rate: f64, momentum: f64) -> Self {
        let rule =
            Rule { method: Method::Sgd, betas: (momentum, 0.0), eps: 0.0, weight_decay: 0.0 };
        Self { state: State::new(rule, model, rate) }
    }

    /// Uses Nesterov's form of momentum, which looks one step ahead.
    #[must_use]
    pub fn nesterov(mut self) -> Self {
        self.state.rule.method = Method::Nesterov;
        self
    }
}

macro_rules! adams {
    ($($Name:ident $decay:literal),*) => {$(
        impl $Name {
            #[doc = concat!(
                "An optimiser for the parameters of `model`, with betas of 0.9 and 0.999, an eps ",
                "of 1e-8 and a weight decay of ", $decay, "."
            )]
            #[track_caller]
            pub fn new(model: &impl Tree, rate: f64) -> Self {
                let (method, betas) = (Method::$Name, (0.9, 0.999));
                let rule = Rule { method, betas, eps: 1e-8, weight_decay: $decay };
                Self { state: State::new(rule, model, rate) }
            }

            /// Sets what each step keeps of the running means of the gradient and of its square.
            #[must_use]
            pub fn betas(mut self, mean: f64, square: f64) -> Self {
                self.state.rule.betas = (mean, square);
                self
            }

            /// Sets what is added to the divisor, to keep it from zero.
            #[must_use]
            pub fn eps(mut self, eps: f64) -> Self {
                self.state.rule.eps = eps;
                self
            }
        }
    )*};
}
adams!(Adam 0.0, AdamW 0.01);

impl Adagrad {
    /// An optimiser for the parameters of `model`, with an eps of 1e-10 and no weight decay.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        let rule =
            Rule { method: Method::Adagrad, betas: (0.0, 0.0), eps: 1e-10, weight_decay: 0.0 };
        Self { state: State::new(rule, model, rate) }
    }

    /// Sets what is added to the divisor, to keep it from zero.
    #[must_use]
    pub fn eps(mut self, eps: f64) -> Self {
        self.state.rule.eps = eps;
        self
    }
}
