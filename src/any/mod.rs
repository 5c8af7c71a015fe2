//! Handles whose backend is chosen at run time.
//!
//! Each wraps a private enum with a variant per built-in backend, and one boxed variant for all
//! others. A private bridge trait serves both: `enum_dispatch` needs the trait in this crate and
//! free of associated types, and so does a box.

mod context;
mod device;
mod event;
mod stream;

use std::any::{Any, type_name};

pub use context::AnyContext;
pub use device::AnyDevice;
pub use event::AnyEvent;
pub use stream::AnyStream;

use crate::{Error, ErrorKind, Result};

/// Moves `value` into the variant for its type, or hands it to `$other` if it has none.
macro_rules! erase {
    ($value:expr, $cuda:ident, $hip:ident, $mock:ident, $other:expr) => {{
        let value = Err($value).or_else(crate::any::cast::<Self, _>);
        #[cfg(feature = "gputick-cuda")]
        let value =
            value.or_else(|v| crate::any::cast(v).map(|v: crate::cuda::$cuda| Self(v.into())));
        #[cfg(feature = "gputick-hip")]
        let value =
            value.or_else(|v| crate::any::cast(v).map(|v: crate::hip::$hip| Self(v.into())));
        #[cfg(feature = "mock")]
        let value =
            value.or_else(|v| crate::any::cast(v).map(|v: crate::mock::$mock| Self(v.into())));
        value.unwrap_or_else(|v| Self($other(v).into()))
    }};
}
use erase;

/// `value` as a `Wanted` if that is its type, and otherwise `value` again.
fn cast<Wanted: 'static, T: 'static>(value: T) -> Result<Wanted, T> {
    let mut slot = Some(value);
    let same = (&mut slot as &mut dyn Any).downcast_mut::<Option<Wanted>>();
    let wanted = same.and_then(Option::take);
    wanted.ok_or_else(|| slot.expect("only a successful cast empties the slot"))
}

/// The way down from an erased handle, where asking for the wrong type is an error.
pub(crate) fn native<T: 'static>(handle: &dyn Any) -> Result<&T> {
    handle.downcast_ref().ok_or_else(|| {
        Error::new(ErrorKind::WrongBackend, "reach a backend's own type")
            .with_detail(format!("this is not a {}", type_name::<T>()))
    })
}
