//! The typing rules of the ops that own regions.

use smallvec::SmallVec;

use super::Rules;
use crate::limits::check_nesting;
use crate::{Control, DType, Dim, Graph, Type};

type Types = SmallVec<[Type; 1]>;

impl Rules<'_> {
    /// The results of a region that is given these operands.
    pub(super) fn call(&mut self, region: &Graph, given: &[&Type]) -> Result<Types, String> {
        self.open.extend_from_slice(region.constraints());
        let inputs: Vec<_> = region.inputs().iter().map(|&value| region.ty(value)).collect();
        self.arguments(&inputs, given)?;
        Ok(region.outputs().iter().map(|&value| region.ty(value).clone()).collect())
    }

    pub(super) fn control(&mut self, op: &Control, x: &[&Type]) -> Result<Types, String> {
        op.regions().try_for_each(|region| check_nesting(region.control_depth + 1))?;
        match op {
            Control::Scan { body, fixed, carries, len, .. } => {
                self.scan(body, *fixed, *carries, len, x)
            }
            Control::While { test, body } => {
                let verdict = self.call(test, x)?;
                require!(verdict[..] == [truth()], "the test gives {verdict:?}, not one bool[]");
                let next = self.call(body, x)?;
                require!(next.len() <= x.len(), "the body has more results than operands");
                self.carried(&x[x.len() - next.len()..], &next)
            }
            Control::Cond([yes, no]) => {
                require!(x.first() == Some(&&truth()), "the condition is not a bool[]");
                let (yes, no) = (self.call(yes, &x[1..])?, self.call(no, &x[1..])?);
                let agree = self.arguments(&borrowed(&yes), &borrowed(&no)).is_ok();
                require!(agree, "one branch gives {yes:?}, but the other {no:?}");
                Ok(yes)
            }
            Control::Checkpoint(body) => self.call(body, x),
            Control::Custom { body, rule, reverse } => {
                let results = self.call(body, x)?;
                let y = borrowed(&results);
                let varied = match reverse {
                    true => rule.outputs().len(),
                    false => rule.inputs().len().saturating_sub(x.len() + y.len()),
                };
                require!(varied <= x.len(), "the rule has more derivatives than operands");
                let (from, to) =
                    if *reverse { (&y[..], &x[..varied]) } else { (&x[..varied], &y[..]) };
                let slopes = self.call(rule, &[x, &y, from].concat())?;
                let fits = slopes.len() == to.len()
                    && to.iter().zip(&slopes).all(|(a, b)| self.alike(&[a, b]).is_ok());
                require!(fits, "the rule gives {slopes:?}, not {to:?}");
                Ok(results)
            }
        }
    }

    fn scan(
        &mut self,
        body: &Graph,
        fixed: usize,
        carries: usize,
        len: &Dim,
        x: &[&Type],
    ) -> Result<Types, String> {
        len.check_limit()?;
        require!(len.as_int().is_none_or(|len| len >= 0), "the number of steps is {len}");
        let (whole, xs) =
            x.split_at_checked(fixed.saturating_add(carries)).ok_or("too few operands")?;
        let mut slices = Vec::new();
        for x in xs {
            let fits = x.shape.first().is_some_and(|own| self.equal(own, len));
            require!(fits && !x.storage.is_sparse(), "cannot take {len} dense slices of {x}");
            slices.push(Type::new(x.dtype, x.shape[1..].iter().cloned().collect()));
        }
        let outputs = self.call(body, &[whole, &borrowed(&slices)].concat())?;
        let (next, ys) = outputs.split_at_checked(carries).ok_or("the body has too few results")?;
        let mut results = self.carried(&whole[fixed..], next)?;
        for y in ys {
            require!(!y.storage.is_sparse(), "cannot stack {y}, which is not dense");
            let stacked =
                Type::new(y.dtype, std::iter::once(len).chain(y.shape.iter()).cloned().collect());
            stacked.shape.check_limits()?;
            results.push(stacked);
        }
        Ok(results)
    }

    /// The types of a loop's carries, which its body must keep.
    fn carried(&mut self, first: &[&Type], next: &[Type]) -> Result<Types, String> {
        for (i, (&old, new)) in first.iter().zip(next).enumerate() {
            let keeps = self.arguments(&[old], &[new]).is_ok();
            require!(keeps, "the body changes carry {i} from {old} to {new}");
        }
        Ok(first.iter().copied().cloned().collect())
    }
}

fn truth() -> Type {
    Type::scalar(DType::Bool)
}

fn borrowed(types: &[Type]) -> Vec<&Type> {
    types.iter().collect()
}
