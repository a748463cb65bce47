//! Rust data that stands for an array.

use jounce_ir::{Element, Result};

/// Rust data that [`array`](crate::array()) takes: an element, or an array, slice or `Vec` of such data.
pub trait Nested {
    /// The type of the innermost elements.
    type Element: Element;

    /// Pushes the length of each level, going by the first item. Inside an empty level there is
    /// none, and only the type can tell.
    #[doc(hidden)]
    fn measure(first: Option<&Self>, sizes: &mut Vec<usize>);

    /// Pushes the elements in row-major order, checking that each level has the length in `sizes`.
    #[doc(hidden)]
    fn append_to(&self, elements: &mut Vec<Self::Element>, sizes: &[usize]) -> Result<()>;
}

macro_rules! nested_elements {
    ($($element:ty),*) => {$(
        impl Nested for $element {
            type Element = Self;

            fn measure(_: Option<&Self>, _: &mut Vec<usize>) {}

            #[inline]
            fn append_to(&self, elements: &mut Vec<Self>, _: &[usize]) -> Result<()> {
                elements.push(*self);
                Ok(())
            }
        }
    )*};
}
for_elements!(nested_elements);

impl<T: Nested> Nested for [T] {
    type Element = T::Element;

    fn measure(first: Option<&Self>, sizes: &mut Vec<usize>) {
        sizes.push(first.map_or(0, Self::len));
        T::measure(first.and_then(Self::first), sizes);
    }

    fn append_to(&self, elements: &mut Vec<T::Element>, sizes: &[usize]) -> Result<()> {
        let (expected, len) = (sizes[0], self.len());
        ensure!(len == expected, "the rows are ragged: one has {expected} items, another {len}");
        self.iter().try_for_each(|item| item.append_to(elements, &sizes[1..]))
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;

    fn measure(first: Option<&Self>, sizes: &mut Vec<usize>) {
        sizes.push(N);
        T::measure(first.and_then(|items| items.first()), sizes);
    }

    fn append_to(&self, elements: &mut Vec<T::Element>, sizes: &[usize]) -> Result<()> {
        self[..].append_to(elements, sizes)
    }
}

impl<T: Nested> Nested for Vec<T> {
    type Element = T::Element;

    fn measure(first: Option<&Self>, sizes: &mut Vec<usize>) {
        <[T]>::measure(first.map(Self::as_slice), sizes);
    }

    fn append_to(&self, elements: &mut Vec<T::Element>, sizes: &[usize]) -> Result<()> {
        self[..].append_to(elements, sizes)
    }
}

impl<T: Nested + ?Sized> Nested for &T {
    type Element = T::Element;

    fn measure(first: Option<&Self>, sizes: &mut Vec<usize>) {
        T::measure(first.copied(), sizes);
    }

    fn append_to(&self, elements: &mut Vec<T::Element>, sizes: &[usize]) -> Result<()> {
        T::append_to(self, elements, sizes)
    }
}
