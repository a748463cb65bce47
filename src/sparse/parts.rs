//! An array's storage, and the dense lists that hold a sparse one.

use jounce_ir::{Dim, Error, Op, Result, Sparse, Storage};

use crate::array::{Array, caller, named, or_panic};
use crate::trace::needs_history;

impl Array {
    /// Which elements the array stores. That follows from the ops that made it, so asking computes
    /// nothing.
    ///
    /// # Panics
    /// If [`Self::try_storage`] gives an error.
    #[track_caller]
    pub fn storage(&self) -> Storage {
        or_panic(self.try_storage())
    }

    /// Which elements the array stores, or the error that it carries.
    pub fn try_storage(&self) -> Result<Storage> {
        Ok(self.ty()?.storage)
    }

    /// The same value in another storage. Of a dense array it stores the entries, or the rows,
    /// that are not all zero. The gradient is that of the identity.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[0, 2], [0, 0]]).to_storage(Storage::Csr);
    /// assert_eq!((x.storage(), x.nnz()?), (Storage::Csr, 1));
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn to_storage(&self, storage: Storage) -> Self {
        named("to_storage", || {
            if self.ty()?.storage == storage {
                return Ok(self.clone());
            }
            Ok(Self::apply(Op::Sparse(Sparse::Convert(storage)), &[self]))
        })
    }

    /// The stored entries of a csr or csc matrix, or the stored rows of a row-sparse array. A
    /// gradient flows through them.
    ///
    /// Their number depends on the value, so this is a read, like [`indices`](Self::indices),
    /// [`indptr`](Self::indptr) and [`nnz`](Self::nnz). None of them copies.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[0, 0, 5], [7, 0, 0]]).to_storage(Storage::Csr);
    /// assert_eq!(x.data().to_string(), "[5 7]");
    /// ```
    #[track_caller]
    pub fn data(&self) -> Self {
        named("data", || {
            if !needs_history(self) {
                return self.part(0);
            }
            let storage = self.ty()?.storage;
            let coordinates = match storage {
                Storage::Csr => vec![self.line_of_each_entry()?, self.part(1)?],
                Storage::Csc => vec![self.part(1)?, self.line_of_each_entry()?],
                Storage::RowSparse | Storage::Dense => vec![self.part(1)?],
            };
            let operands: Vec<_> = [self].into_iter().chain(&coordinates).collect();
            Ok(Self::apply(Op::Sparse(Sparse::Extract(storage)), &operands))
        })
    }

    /// For each entry of [`data`](Self::data), as `i64`: its column in a csr matrix, and otherwise
    /// its row.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[0, 0, 5], [7, 0, 0]]).to_storage(Storage::Csr);
    /// assert_eq!(x.indices().to_string(), "[2 0]");
    /// ```
    #[track_caller]
    pub fn indices(&self) -> Self {
        named("indices", || self.part(1))
    }

    /// Where each row of a csr matrix, or column of a csc one, starts in [`data`](Self::data), and
    /// then where the last ends, as `i64`.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// let x = array([[0, 0], [7, 5]]).to_storage(Storage::Csr);
    /// assert_eq!(x.indptr().to_string(), "[0 0 2]");
    /// ```
    #[track_caller]
    pub fn indptr(&self) -> Self {
        named("indptr", || {
            let ty = self.ty()?;
            if !ty.storage.is_compressed() {
                return Err(Error::new("indptr", format!("the array ({ty}) is not csr or csc")));
            }
            self.part(2)
        })
    }

    /// The number of stored elements, zeros among them included. A dense array stores them all.
    ///
    /// ```
    /// # use jounce::prelude::*;
    /// assert_eq!(array([[0, 0], [7, 0]]).to_storage(Storage::RowSparse).nnz()?, 2);
    /// # Ok::<(), jounce::Error>(())
    /// ```
    #[track_caller]
    pub fn nnz(&self) -> Result<usize> {
        let origin = caller("nnz");
        let stored = if self.is_sparse() { self.part(0) } else { Ok(self.clone()) };
        stored.and_then(|stored| stored.try_size()).map_err(|error| error.at(origin))
    }

    #[inline]
    pub(crate) fn is_sparse(&self) -> bool {
        self.0.ty.storage.is_sparse()
    }

    /// One of the [parts](Storage::parts) of a sparse array, computed and without history.
    pub(crate) fn part(&self, index: usize) -> Result<Self> {
        let ty = self.ty()?;
        if !self.is_sparse() {
            let cause = format!("the array ({ty}) is dense; convert it with to_storage");
            return Err(Error::new("read", cause));
        }
        let explain = |error: Error| match error.op {
            "read" => Error { cause: format!("needs the pattern, but {}", error.cause), ..error },
            _ => error,
        };
        let parts = self.value().map_err(explain)?.parts();
        let count = Dim::int((parts[1].len() / size_of::<i64>()) as i64);
        let ty = ty.storage.parts(ty.dtype, &ty.shape, &count).swap_remove(index);
        Ok(Self::computed(ty, parts[index].clone(), self.placement()))
    }

    /// The row of each entry of a csr matrix, or the column of each of a csc one.
    fn line_of_each_entry(&self) -> Result<Self> {
        let indptr = self.part(2)?;
        let spans = (0i64..).zip(indptr.as_slice::<i64>()?.windows(2));
        let lines: Vec<_> =
            spans.flat_map(|(line, marks)| (marks[0]..marks[1]).map(move |_| line)).collect();
        let count = lines.len();
        Ok(Self::from_vec(lines, count))
    }
}
