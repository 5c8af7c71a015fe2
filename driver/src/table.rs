//! Tables of function pointers, and the two ways of filling one.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

/// Says that C passes `Self`, a type in the vendor's Rust bindings, exactly as it passes `Ours`.
///
/// With it the compiler checks the bindings' signatures against a table's. `Backend` is any type of
/// the backend's, which lets that crate implement the trait.
///
/// # Safety
/// The two types have one size and one calling convention.
pub unsafe trait PassedAs<Ours, Backend> {}

// SAFETY: it is the same type.
unsafe impl<T, Backend> PassedAs<T, Backend> for T {}

/// Declares a struct of driver functions that return a [`Status`](crate::Status).
///
/// Each has a method of its name. A function that the driver lacks answers "not supported".
#[macro_export]
macro_rules! calls {
    ($(#[$doc:meta])* $visibility:vis struct $Calls:ident {
        $($name:ident($($argument:ident: $Type:ty),*);)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Default)]
        #[allow(missing_docs, non_snake_case, clippy::struct_field_names, clippy::type_complexity)]
        $visibility struct $Calls {
            $($visibility $name: Option<unsafe extern "C" fn($($Type),*) -> $crate::Status>,)*
        }

        #[allow(missing_docs, non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]
        impl $Calls {$(
            $visibility unsafe fn $name(&self, $($argument: $Type),*) -> $crate::Status {
                match self.$name {
                    _ if $crate::is_exiting() => $crate::Status::DEINITIALIZED,
                    // SAFETY: the caller upholds the vendor's contract for this function.
                    Some(function) => unsafe { function($($argument),*) },
                    None => $crate::Status::NOT_SUPPORTED,
                }
            }
        )*}

        /// For each call, a function that checks a binding's signature and gives it the table's.
        #[doc(hidden)]
        #[allow(dead_code, non_camel_case_types, non_snake_case, unreachable_pub)]
        #[allow(clippy::type_complexity, clippy::wildcard_imports)]
        $visibility mod retype {
            use super::*;
            $(pub fn $name<Backend, Code, $($argument),*>(
                _: Option<Backend>,
                binding: unsafe extern "C" fn($($argument),*) -> Code,
            ) -> unsafe extern "C" fn($($Type),*) -> $crate::Status
            where
                Code: $crate::PassedAs<$crate::Status, Backend>,
                $($argument: $crate::PassedAs<$Type, Backend>,)*
            {
                // SAFETY: the bounds say that C sees one signature.
                unsafe { std::mem::transmute(binding) }
            })*
        }
    };
}

/// Lists a backend's calls once, and defines the `Table` that the list fills.
///
/// | Section | Holds |
/// |---|---|
/// | `bindings` | the vendor's Rust bindings, and which of our types each of theirs is [passed as](PassedAs) |
/// | `shared` | the vendor's name for each of the [`Calls`](crate::Calls) |
/// | `own` | the calls that only this vendor has |
/// | `optional` | those of either kind that older drivers lack, each with the version that brought it |
///
/// With the backend's feature `linked` alone, the required calls are the bindings' functions.
/// Otherwise they are looked up in the library, as the optional ones always are. An optional call
/// that the driver has replaces an earlier entry for the same field.
///
/// The bindings' own result is an enum that lacks newer drivers' codes, and receiving one of those
/// would be undefined behaviour. So they are only ever called through the table.
#[macro_export]
macro_rules! table {
    (
        bindings $bindings:path { $($Theirs:ty => $Ours:ty,)* }
        shared { $($field:ident = $symbol:ident;)* }
        shared optional { $($newer_field:ident = $newer_symbol:ident since $shared_since:literal;)* }
        own { $($own:ident($($argument:ident: $Type:ty),*);)* }
        own optional { $($newer:ident($($newer_argument:ident: $NewerType:ty),*) since $since:literal;)* }
    ) => {
        $crate::calls! {
            pub(crate) struct OwnCalls {
                $($own($($argument: $Type),*);)*
                $($newer($($newer_argument: $NewerType),*);)*
            }
        }

        #[derive(Debug, Default)]
        pub(crate) struct Table {
            pub(crate) shared: $crate::Calls,
            pub(crate) own: OwnCalls,
        }

        #[cfg(all(feature = "linked", not(feature = "dynamic")))]
        const _: () = {
            use $bindings as sys;
            $(
                assert!(size_of::<$Theirs>() == size_of::<$Ours>());
                // SAFETY: both are integers or pointers, of one size.
                unsafe impl $crate::PassedAs<$Ours, Table> for $Theirs {}
                // SAFETY: both are pointers.
                unsafe impl $crate::PassedAs<*mut $Ours, Table> for *mut $Theirs {}
            )*

            impl Table {
                /// The required calls.
                #[allow(clippy::unnecessary_wraps, reason = "the other way of filling it can fail")]
                pub(crate) fn new(_: &$crate::Library) -> gputick_core::Result<Self> {
                    let mut table = Self::default();
                    $(table.shared.$field = Some($crate::retype::$field(None::<Self>, sys::$symbol));)*
                    $(table.own.$own = Some(retype::$own(None::<Self>, sys::$own));)*
                    Ok(table)
                }
            }
        };

        impl Table {
            /// The required calls.
            #[cfg(any(not(feature = "linked"), feature = "dynamic"))]
            pub(crate) fn new(library: &$crate::Library) -> gputick_core::Result<Self> {
                let mut table = Self::default();
                // SAFETY: the signatures are those of the vendor's header.
                unsafe {
                    $(table.shared.$field = Some(library.function(stringify!($symbol))?);)*
                    $(table.own.$own = Some(library.function(stringify!($own))?);)*
                }
                Ok(table)
            }

            /// Adds the optional calls that a driver of this `version` has.
            pub(crate) fn add_optional(&mut self, library: &$crate::Library, version: i32) {
                // SAFETY: the signatures are those of the vendor's header, from those versions on.
                unsafe {
                    $(if version >= $shared_since {
                        let function = library.function(stringify!($newer_symbol)).ok();
                        self.shared.$newer_field = function.or(self.shared.$newer_field);
                    })*
                    $(if version >= $since {
                        self.own.$newer = library.function(stringify!($newer)).ok();
                    })*
                }
            }
        }
    };
}

static EXITING: AtomicBool = AtomicBool::new(false);

/// Makes every call fail once the process is exiting, for a driver that would crash by then.
///
/// Exit handlers run last to first, so call this after the driver has started.
pub fn refuse_calls_at_exit() {
    static REGISTERED: Once = Once::new();

    extern "C" fn at_exit() {
        EXITING.store(true, Ordering::Relaxed);
    }

    // SAFETY: the handler only writes an atomic.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

#[doc(hidden)]
#[inline]
pub fn is_exiting() -> bool {
    EXITING.load(Ordering::Relaxed)
}
