"""Compiling with less of Numba's work wasted.

Numba optimises every function and turns it into machine code, and then does both again in each
caller, which gets a copy. For a function that Python never calls, the first time is wasted, and
that is a third of the wait on first use. The wrapper that unpacks Python's arguments is optimised
twice as well, though it is all calls. These pipelines leave that out.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Definitions:
    """A module without its mere declarations, for each of which Numba would set up its passes."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.functions = [function for function in module.functions if not function.is_declaration]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Lean(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """A function's own passes stay, as some loops vectorise only after them."""
        module.data_layout = self._codegen._data_layout
        if module.name != "wrapper":
            super()._optimize_functions(_Definitions(module))


class _Unfinished(_Lean):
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


class ForPython(compiler.Compiler):  # type: ignore[misc]
    library: type[_Lean] = _Lean

    def define_pipelines(self) -> Any:
        generator, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = self.library(generator, name)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class ForCallersOnly(ForPython):
    library = _Unfinished
