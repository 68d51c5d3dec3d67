"""Compiling a function for its compiled callers alone.

Numba optimises every function and turns it into machine code, and then does both again in each
caller, which gets a copy. For a function that Python never calls, the first time is wasted, and
that is a third of the wait on first use. This pipeline leaves it out.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Unfinished(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is linked into other libraries, and never run where it is."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # no machine code needs its environment

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The caller's library does that."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ForCallersOnly(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        generator, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = _Unfinished(generator, name)
        return super().define_pipelines()
