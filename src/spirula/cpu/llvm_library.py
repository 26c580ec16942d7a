"""LLVM itself. It is large, so under a limit on memory it may be the first thing that does not fit."""

from spirula.support.errors import Error

__all__ = ["llvm"]

try:
    import llvmlite.binding as llvm
except OSError as error:  # llvmlite raises its own, with the loader's reason behind it
    reason = error.__context__ or error
    raise Error(f"LLVM cannot be loaded ({reason}); is a library missing, or `ulimit -v` too low?") from None
