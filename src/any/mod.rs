//! Handles whose backend is chosen at run time.
//!
//! Each wraps a private enum, with a variant for each built-in backend and one for all others.
//! [`any_handle`] writes that, and each type's own file only forwards its trait's methods.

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

/// Defines `$name`, which wraps any `$bound`, and whose `self.0.erased()` is a `&dyn $erased`.
///
/// `enum_dispatch` needs a trait in this crate, and finds traits and enums by their bare names. So
/// each use names its own `$bridge` and `$choice`.
macro_rules! any_handle {
    (
        $(#[doc = $doc:literal])*
        $(#[derive($derive:ident)])?
        pub struct $name:ident($choice:ident: $bridge:ident);
        wraps $bound:ident as dyn $erased:ident: $cuda:ident, $hip:ident, $mock:ident;
        native = |$handle:ident| $native:expr;
        device = |$described:ident| $device:expr;
    ) => {
        $(#[doc = $doc])*
        $(#[derive($derive)])?
        pub struct $name($choice);

        #[enum_dispatch::enum_dispatch($bridge)]
        $(#[derive($derive)])?
        enum $choice {
            #[cfg(feature = "gputick-cuda")]
            Cuda(crate::cuda::$cuda),
            #[cfg(feature = "gputick-hip")]
            Hip(crate::hip::$hip),
            #[cfg(feature = "mock")]
            Mock(crate::mock::$mock),
            Other(Other),
        }

        #[enum_dispatch::enum_dispatch]
        trait $bridge: Send + Sync {
            fn erased(&self) -> &dyn $erased;
            fn native(&self) -> &dyn std::any::Any;
        }

        impl<T: $bound> $bridge for T {
            fn erased(&self) -> &dyn $erased {
                self
            }

            fn native(&self) -> &dyn std::any::Any {
                let $handle = self;
                $native
            }
        }

        #[derive(Clone)]
        struct Other(std::sync::Arc<dyn $bridge>);

        impl $bridge for Other {
            fn erased(&self) -> &dyn $erased {
                self.0.erased()
            }

            fn native(&self) -> &dyn std::any::Any {
                self.0.native()
            }
        }

        impl $name {
            /// Wraps a handle of any backend, another crate's too.
            pub fn new(handle: impl $bound) -> Self {
                use crate::any::cast;
                let wrapped = cast(handle);
                #[cfg(feature = "gputick-cuda")]
                let wrapped = wrapped.or_else(|it| cast(it).map($choice::Cuda).map(Self));
                #[cfg(feature = "gputick-hip")]
                let wrapped = wrapped.or_else(|it| cast(it).map($choice::Hip).map(Self));
                #[cfg(feature = "mock")]
                let wrapped = wrapped.or_else(|it| cast(it).map($choice::Mock).map(Self));
                wrapped.unwrap_or_else(|it| Self(Other(std::sync::Arc::new(it)).into()))
            }

            /// The backend's own handle.
            ///
            /// # Errors
            /// [`WrongBackend`](crate::ErrorKind::WrongBackend) if it is not a `T`.
            pub fn native<T: $bound>(&self) -> crate::Result<&T> {
                crate::any::native(self.0.native())
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $described = self;
                write!(f, "{}({})", stringify!($name), $device)
            }
        }
    };
}
use any_handle;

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
