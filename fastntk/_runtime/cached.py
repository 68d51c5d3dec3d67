"""Properties and methods that are computed once.

Before Python 3.12 `functools.cached_property` takes a lock, which a fork could leave held. Here two
threads may both compute the value, and either result will do.
"""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])


class cached(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: Any, _: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._name] = self._compute(owner)
        return value


def memoised(method: Method) -> Method:
    """Compute a method once for each object and arguments; the results go with the object."""

    @functools.wraps(method)
    def call(owner: Any, *arguments: Any) -> Any:
        known = owner.__dict__.setdefault("_memo", {})
        if (key := (method, *arguments)) not in known:
            known[key] = method(owner, *arguments)
        return known[key]

    return cast(Method, call)
