"""The errors that users meet. Each message names a cause and a remedy."""


class IocError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_status = 1


class InputError(IocError, ValueError):
    """A file, an option or an argument cannot be used as given."""

    exit_status = 2


class SolveError(IocError, RuntimeError):
    """No solution was found that passes its checks."""

    exit_status = 3
