//! The typing rule of collectives.

use super::{Rules, accepted};
use crate::{Collective, Dim, Exchange, Shape, Storage, Type};

impl Rules<'_> {
    pub(super) fn collective(&mut self, op: Collective, x: &Type) -> Result<Shape, String> {
        let Collective { exchange, ranks, root, .. } = op;
        require!((1..=i32::MAX as usize).contains(&ranks), "a job cannot have {ranks} ranks");
        require!(root < ranks, "the root is rank {root}, but the ranks are 0..{ranks}");
        let sums_rows = (exchange, x.storage) == (Exchange::Sum, Storage::RowSparse);
        require!(sums_rows || !x.storage.is_sparse(), "needs a dense array, not {x}");
        accepted(exchange.accepts(x.dtype), x.clone())?;
        let count = Dim::from(ranks);
        Ok(match exchange {
            Exchange::Gather => [&count].into_iter().chain(x.shape.iter()).cloned().collect(),
            Exchange::Scatter => {
                let fits = x.shape.first().is_some_and(|len| self.equal(len, &count));
                require!(fits, "the shape {} does not start with the {ranks} ranks", x.shape);
                x.shape[1..].iter().cloned().collect()
            }
            _ => x.shape.clone(),
        })
    }
}
