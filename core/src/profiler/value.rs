//! Values on spans, and their keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::backend::{Error, ErrorKind, Result};

/// Something noted on a span, such as a batch id or a size in bytes.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(untagged))]
pub enum Value {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
    /// A truth value.
    Bool(bool),
    /// Text. Making one from a `&str` or `String` allocates; cloning an `Arc<str>` does not.
    Text(Arc<str>),
}

macro_rules! value_from {
    ($($variant:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

value_from! {
    Unsigned: u8, u16, u32, u64;
    Signed: i8, i16, i32, i64;
    Float: f32, f64;
    Bool: bool;
    Text: &str, String, Arc<str>;
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Unsigned(value as u64)
    }
}

/// A span's values: those that it inherited, then its own. No key is there twice.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    all: SmallVec<[(&'static str, Value); 3]>,
    inherited: usize,
}

impl Values {
    pub(super) fn own(&self) -> &[(&'static str, Value)] {
        &self.all[self.inherited..]
    }

    pub(super) fn inherited(&self) -> &[(&'static str, Value)] {
        &self.all[..self.inherited]
    }

    /// What a child starts with, if that is anything.
    pub(super) fn for_child(&self) -> Option<Self> {
        (!self.all.is_empty()).then(|| Self {
            all: self.all.clone(),
            inherited: self.all.len(),
        })
    }

    /// These values of a span's own, with what it inherits from `parent`.
    pub(super) fn under(&self, parent: Option<&Self>) -> Self {
        let Some(mut values) = parent.and_then(Self::for_child) else {
            return self.clone();
        };
        for (key, value) in self.own() {
            values.set(key, value.clone());
        }
        values
    }

    pub(super) fn set(&mut self, key: &'static str, value: Value) {
        match self.all.iter().position(|(known, _)| *known == key) {
            Some(own) if own >= self.inherited => self.all[own].1 = value,
            Some(inherited) => {
                self.all.remove(inherited);
                self.inherited -= 1;
                self.all.push((key, value));
            }
            None => self.all.push((key, value)),
        }
    }
}

/// Makes a key for [`Span::set`](super::Span::set) from text that is only known at run time.
///
/// Each distinct key is kept until the process ends.
///
/// # Errors
/// [`LimitReached`](ErrorKind::LimitReached) past 4,096 keys, or for one of over 256 bytes.
pub fn intern_key(key: &str) -> Result<&'static str> {
    const MOST_KEYS: usize = 1 << 12;
    const LONGEST: usize = 1 << 8;
    static KEYS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

    let mut keys = KEYS.lock();
    if let Some(known) = keys.get(key) {
        return Ok(known);
    }
    if keys.len() == MOST_KEYS || key.len() > LONGEST {
        return Err(
            Error::new(ErrorKind::LimitReached, "add a key").with_detail(format!(
                "a process can have {MOST_KEYS} keys of up to {LONGEST} bytes, so put ids in values"
            )),
        );
    }
    let key = &*String::from(key).leak();
    keys.insert(key);
    Ok(key)
}
