"""Compiling with none of Numba's work done twice.

Numba optimises each function alone and then its whole module, which does all of that again. For a
function that Python never calls, even the module and its machine code are wasted, as each caller
gets a copy. Together that is over a third of the wait on first use. These pipelines leave it out.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised as a whole module only."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Unfinished(_Whole):
    """Code that is linked into other libraries, and never run where it is."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # no machine code needs its environment

    def _optimize_final_module(self) -> None:
        """The caller's library does that."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class ForPython(compiler.Compiler):  # type: ignore[misc]
    library: type[_Whole] = _Whole

    def define_pipelines(self) -> Any:
        generator, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = self.library(generator, name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class ForCallersOnly(ForPython):
    library = _Unfinished
