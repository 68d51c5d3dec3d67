"""Properties and methods that are computed once for each object.

Before Python 3.12 `functools.cached_property` takes a lock, which a fork could leave held. Here two
threads may both compute the value, and either result will do. Results are written straight into the
object's `__dict__`, so a frozen dataclass can have them too, and they are freed with the object.
"""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])


class cached(Generic[Value]):
    """A property that is computed at its first use. The stored value then hides this descriptor."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:  # asked of the class, as by `help`
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        instance.__dict__[self._name] = value
        return value


def memoised(method: Method) -> Method:
    """Compute a method once for each object and each set of positional arguments."""

    @functools.wraps(method)
    def call(instance: Any, *arguments: Any) -> Any:
        results = instance.__dict__.setdefault("_memo", {})
        key = (method, *arguments)
        if key not in results:
            results[key] = method(instance, *arguments)
        return results[key]

    return cast(Method, call)
