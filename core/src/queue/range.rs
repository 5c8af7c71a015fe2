use crate::backend::{Error, ErrorKind, Result};

/// A kernel's range of `N` dimensions, none of which is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NonEmptyRange<const N: usize> {
    global: [usize; N],
    local: Option<[usize; N]>,
}

impl<const N: usize> NonEmptyRange<N> {
    /// `None` if any dimension of `global` is zero, whatever `local` is.
    pub(super) fn new(global: [usize; N], local: Option<[usize; N]>) -> Result<Option<Self>> {
        const { assert!(matches!(N, 1..=3), "a range has one to three dimensions") };
        if global.contains(&0) {
            return Ok(None);
        }
        let refuse = |detail: String| {
            Err(Error::new(ErrorKind::InvalidArgument, "submit a kernel").with_detail(detail))
        };
        if global.into_iter().try_fold(1, usize::checked_mul).is_none() {
            return refuse(format!("the range {global:?} has too many items to count"));
        }
        if let Some(local) = local
            && !(0..N).all(|axis| global[axis].is_multiple_of(local[axis]))
        {
            return refuse(format!(
                "the local size {local:?} does not divide the range {global:?}"
            ));
        }
        Ok(Some(Self { global, local }))
    }

    /// The number of work items in each dimension.
    pub fn global(&self) -> [usize; N] {
        self.global
    }

    /// The size of a work group, if one was given. It divides [`global`](Self::global).
    pub fn local(&self) -> Option<[usize; N]> {
        self.local
    }

    /// The number of work groups in each dimension, if their size was given.
    pub fn groups(&self) -> Option<[usize; N]> {
        let local = self.local?;
        Some(std::array::from_fn(|axis| self.global[axis] / local[axis]))
    }

    /// The number of work items in all.
    pub fn items(&self) -> usize {
        self.global.iter().product()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_anywhere_makes_the_range_empty_whatever_else_is_wrong() {
        for global in [[0, 4, 4], [4, 0, 4], [usize::MAX, usize::MAX, 0]] {
            for local in [None, Some([0, 0, 0]), Some([3, 3, 3])] {
                assert_eq!(NonEmptyRange::new(global, local), Ok(None));
            }
        }
    }

    #[test]
    fn a_local_size_must_divide_the_range_and_the_items_must_be_countable() {
        let range = NonEmptyRange::new([8, 6], Some([4, 2])).unwrap().unwrap();
        assert_eq!((range.groups(), range.items()), (Some([2, 3]), 48));

        let huge = [usize::MAX, 2];
        for (global, local) in [([8, 6], Some([4, 4])), ([8, 6], Some([0, 2])), (huge, None)] {
            let error = NonEmptyRange::new(global, local).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        }
    }
}
