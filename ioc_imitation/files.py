"""Reading and writing whole files, so that a failure names its cause and loses nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .process import uninterrupted

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, *, limit: int) -> bytes:
    """Return the contents of a file of at most `limit` bytes."""
    try:
        if os.path.getsize(path) > limit:
            raise InputError(
                f"{path} is larger than the limit of {limit / 1e6:.0f} MB. Is it the right file?"
            )
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block ends well."""
    target = Path(path).resolve()
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target  # a pipe or a device is written to, never replaced
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with uninterrupted(), tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
            scratch = Path(folder) / target.name
            yield scratch
            if target.is_file():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another output path.") from error


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
