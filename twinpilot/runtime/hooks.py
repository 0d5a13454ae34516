"""How machine code comes to be kept on disk, although the domains do no I/O."""

from collections.abc import Callable

# Each is shown every function that is marked for compiling.
compile_hooks: list[Callable[[object], None]] = []
