"""Each part of Numba that `_runtime` leans on, and that Numba does not promise to keep.

When a new Numba drops or changes one, the test that fails has the hook's name. This file imports
nothing of fastntk, so that it still runs when the package cannot be imported.
"""

import pickle
import pkgutil

import numba
import numpy as np
import pytest

BY_FILE = {
    "cache.py": [
        "numba.core.caching:NullCache.load_overload",
        "numba.core.caching:NullCache.save_overload",
        "numba.core.caching:CompileResultCacheImpl.check_cachable",
        "numba.core.caching:CompileResultCacheImpl.locator",
        "numba.core.caching:CompileResultCacheImpl.rebuild",
        "numba.core.caching:CompileResultCacheImpl.reduce",
        "numba.core.caching:_CacheLocator.ensure_cache_path",
        "numba.core.caching:_CacheLocator.get_cache_path",
        "numba.core.codegen:JITCPUCodegen.magic_tuple",
        "numba.core.compiler:CompileResult.codegen",
        "numba.core.cpu:CPUContext.codegen",
        "numba.core.runtime:rtsys.initialize",
        "numba.core.serialize:dumps",
    ],
    "jit.py": [
        "numba.core.compiler_lock:global_compiler_lock.acquire",
        "numba.core.compiler_lock:global_compiler_lock.is_locked",
        "numba.core.compiler_lock:global_compiler_lock.release",
        "numba.core.cpu:CPUTargetOptions.error_model",
        "numba.core.cpu:CPUTargetOptions.forceinline",
        "numba.core.cpu:CPUTargetOptions.no_cfunc_wrapper",
        "numba.core.cpu:CPUTargetOptions.no_cpython_wrapper",
        "numba.core.event:Listener",
        "numba.core.event:install_listener",
        "numba.core.event:register",
        "numba:config.DISABLE_JIT",
    ],
    "lanes.py": [
        "numba.core.cgutils:get_or_insert_function",
    ],
    "simd.py": [
        "numba.core.cgutils:unpack_tuple",
        "numba.core.cpu:CPUContext.cast",
        "numba.core.cpu:CPUContext.get_value_type",
        "numba.core.cpu:CPUContext.make_array",
        "numba.core.cpu:CPUContext.make_tuple",
        "numba.core.errors:TypingError",
        "numba.extending:models.PrimitiveModel",
        "numba:types.IntegerLiteral",
    ],
}


def increment(x):
    return x + 1


@pytest.mark.parametrize(
    ("file", "hook"), [(file, hook) for file, hooks in BY_FILE.items() for hook in hooks]
)
def test_numba_has(file, hook):
    try:
        pkgutil.resolve_name(hook)
    except (ImportError, AttributeError):
        pytest.fail(f"_runtime/{file} needs {hook}, which Numba {numba.__version__} lacks")


def test_a_dispatcher_loads_and_saves_through_its_attribute__cache():
    from numba.core.caching import NullCache

    calls = []

    class Spy(NullCache):
        def load_overload(self, signature, context):
            calls.append("load")

        def save_overload(self, signature, compiled):
            calls.append("save")

    dispatcher = numba.njit(increment)
    dispatcher._cache = Spy()
    assert dispatcher(1) == 2
    assert calls == ["load", "save"], "jit.py sets Dispatcher._cache, which Numba does not use"


def test_a_first_call_compiles_through_the_attribute__compile_for_args():
    dispatcher = numba.njit(increment)
    compile_for_args = dispatcher._compile_for_args
    calls = []
    dispatcher._compile_for_args = lambda x: calls.append(x) or compile_for_args(x)
    assert [dispatcher(1), dispatcher(2)] == [2, 3]
    assert calls == [1], "jit.py wraps Dispatcher._compile_for_args, which Numba does not call"


def test_the_event_numba_compile_names_its_dispatcher_and_holds_the_global_compiler_lock():
    from numba.core import compiler_lock, event

    lock = compiler_lock.global_compiler_lock
    seen = []

    class Spy(event.Listener):
        def on_start(self, compilation):
            seen.append((compilation.data["dispatcher"].py_func, bool(lock.is_locked())))

        def on_end(self, compilation):
            pass

    with event.install_listener("numba:compile", Spy()):
        numba.njit(increment)(1)
    assert seen == [(increment, True)]
    assert not lock.is_locked()


def test_the_last_item_of_CompileResult__reduce_is_the_callees_environments():
    from numba.core import caching, serialize
    from numba.core.environment import Environment

    callee = numba.njit(increment)
    caller = numba.njit(lambda x: 2 * callee(x))
    caller(1)
    (compiled,) = caller.overloads.values()
    packer = caching.CompileResultCacheImpl(increment)
    *items, environments = packer.reduce(compiled)
    assert environments
    assert all(isinstance(environment, Environment) for environment in environments)
    without_them = pickle.loads(serialize.dumps((*items, ())))
    assert packer.rebuild(caller.targetctx, without_them).entry_point(3) == 8


def test_an_intrinsic_with_prefer_literal_sees_a_constant_argument():
    from numba.extending import intrinsic

    @intrinsic(prefer_literal=True)
    def doubled(_, width):
        def generate(context, builder, signature, arguments):
            return context.get_constant(numba.int64, 2 * width.literal_value)

        return numba.int64(width), generate

    assert numba.njit(lambda: doubled(4))() == 8


def test_the_option__nrt_turns_off_the_counting_of_references():
    def first(x):
        return x[0]

    assert numba.njit(first, _nrt=False)(np.ones(1)) == 1
    with pytest.raises(Exception, match="NRT"):  # which shows that the option is heeded
        numba.njit(lambda: [1.0], _nrt=False)()
