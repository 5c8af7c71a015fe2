"""The exceptions that gputick raises."""

import builtins


class Error(Exception):
    """A failure of gputick or of the GPU's driver. The message says what to do about it."""

    kind = "Other"
    """The cause, by its name in Rust's `ErrorKind`, such as "WrongContext"."""


class NoDeviceError(Error):
    """There is no such GPU, or no driver for it."""


class DeviceLostError(Error):
    """A kernel faulted, or the context was destroyed."""


class ForkedError(Error):
    """The object was made before this process forked."""


class InvalidArgumentError(Error, ValueError):
    """An argument or a setting is out of range, or misspelled."""


class TimedOutError(Error, builtins.TimeoutError):
    """The work did not finish in time. Nothing is lost, so the call can be made again."""


class UnsupportedError(Error):
    """The backend or its driver cannot do that."""


_CLASSES: dict[str, type[Error]] = {
    "BackendMissing": NoDeviceError,
    "NoDevice": NoDeviceError,
    "DeviceLost": DeviceLostError,
    "Forked": ForkedError,
    "InvalidArgument": InvalidArgumentError,
    "TimedOut": TimedOutError,
    "Unsupported": UnsupportedError,
}

for _class in {Error, *_CLASSES.values()}:
    _class.__module__ = "gputick"


def of_kind(kind: str, message: str) -> Error:
    """The exception for one of Rust's kinds of error."""
    error = _CLASSES.get(kind, Error)(message)
    error.kind = kind
    return error
