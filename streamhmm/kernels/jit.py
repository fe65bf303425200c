"""How kernels are compiled, and a disk cache that can never stop the program."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache

from streamhmm.kernels.linking import KernelCompiler, PartCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "compiling kernels: this takes a few seconds, and later runs reuse them"
#: Called with a kernel's name when the cache lacks it, just before the slow compilation.
#: Without any, a program's first compilation is logged.
compile_listeners: list[Callable[[str], None]] = []

#: Wraps a constant argument, for which Numba would otherwise compile the callee once more.
variable = cast(Callable[[int], int], numba.intp)

# No fastmath, because log 0 is data. No reference counts, because callers allocate everything.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from streamhmm\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


@functools.cache
def _imports(file: Path) -> tuple[Path, ...]:
    """The package's modules that a file imports, or imports from."""
    files = []
    for module, names in _IMPORT.findall(file.read_bytes()):
        home = _PACKAGE.joinpath(*module.decode().split("."))
        members = re.findall(r"\w+", names.decode()) if home.is_dir() else ()
        files += [home.with_suffix(".py"), *(home / f"{member}.py" for member in members)]
    return tuple(filter(Path.is_file, files))


@functools.cache
def _source_digest(file: Path) -> str:
    """Of a file and all that it draws on, in any folder. Numba's own stamp sees only the file."""
    reached = [file]
    for each in reached:
        reached += [found for found in _imports(each) if found not in reached]
    return hashlib.sha256(b"".join(map(Path.read_bytes, reached))).hexdigest()


@functools.cache
def _log_notice() -> None:
    logging.getLogger("streamhmm").warning(f"streamhmm is {COMPILING}")


def _announce(function: Callable[..., Any]) -> None:
    if not compile_listeners:
        _log_notice()
    for listener in compile_listeners:
        listener(function.__name__)


class _NoCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce(self._function)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        digest = _source_digest(Path(self._py_func.__code__.co_filename))
        return super()._index_key(sig, codegen), digest, bool(numba.config.BOUNDSCHECK)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The public method first imports Numba's whole compiler and SciPy, which takes 0.3 s.
        # Looked up outside the `try`, so that a Numba without it is an error and not a slow start.
        load = self._load_overload
        try:
            compiled = load(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            _announce(self._py_func)
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # A full disk only costs the next start its time.
            super().save_overload(sig, data)


class _LateCache:
    """Finding a cache's folder takes a write to it, so that waits for the kernel's first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _cache(self) -> Any:
        try:
            return _ForgivingCache(self._function)
        except (RuntimeError, OSError):  # No cache folder is writable.
            return _NoCache(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)


def _entry_point(function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = _LateCache(function)
    # No kernel needs Numba's extensions, and the search for them reads every installed package.
    dispatcher._compilation_chain_init_hook = lambda: None
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """An entry point for Python. It releases the GIL and cannot allocate arrays."""
    return _entry_point(function, nogil=True)


def brief_kernel(function: Function) -> Function:
    """An entry point so short that releasing the GIL would cost more than it runs."""
    return _entry_point(function, nogil=False)


class _Part:
    """Becomes a dispatcher only when a caller is compiled, which spares each start the making."""

    def __init__(self, function: Callable[..., Any], forceinline: bool) -> None:
        self._function, self._forceinline = function, forceinline

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = {"forceinline": self._forceinline, "no_cpython_wrapper": True, **_OPTIONS}
        self._dispatcher = numba.njit(pipeline_class=PartCompiler, **options)(self._function)
        return numba.typeof(self._dispatcher)  # Which holds it only weakly.


def inline(function: Function) -> Function:
    """A part of a kernel that is compiled into its callers."""
    return cast(Function, _Part(function, forceinline=True))


def routine(function: Function) -> Function:
    """A part of a kernel that is large or seldom run, and so is called."""
    return cast(Function, _Part(function, forceinline=False))


def direct_call(entry_point: Function, *examples: Any) -> Function:
    """The kernel compiled for arguments typed as `examples` are, without the check of each call."""
    dispatcher = cast(Any, entry_point)
    return cast(Function, dispatcher.compile(tuple(numba.typeof(value) for value in examples)))
