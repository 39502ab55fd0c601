"""Stand-ins for the classes that a model returns its results in.

A compiled model knows only their names and fields, so running it imports none of the model's code.
"""

import functools
from collections import OrderedDict, namedtuple
from collections.abc import Sequence
from typing import Any


class ModelOutput(OrderedDict[str, Any]):
    """The result of a model that returns a `transformers.ModelOutput`, or any other dataclass.

    Every field is an attribute. Those that are not None are also items, by name and by position.
    """

    def __init__(self, fields: Any = (), /, **more: Any) -> None:
        given = dict(fields, **more)
        super().__init__((key, value) for key, value in given.items() if value is not None)
        self._fields = frozenset(given)

    def __getattribute__(self, name: str) -> Any:
        # A field may have the name of a method, such as `values`.
        if name in super().__getattribute__("__dict__").get("_fields", ()):
            return OrderedDict.get(self, name)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_fields", ()):
            self[name] = value
        else:
            super().__setattr__(name, value)

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        """Returns the fields that are not None."""
        return tuple(OrderedDict.values(self))


@functools.cache
def _named_tuple_class(fields: tuple[str, ...]) -> Any:
    def reduce(self: tuple[Any, ...]) -> Any:
        return make_named_tuple, (fields, tuple(self))

    # Renaming replaces whatever is not an identifier.
    base = namedtuple("Result", fields, rename=True)  # type: ignore[misc]
    return type("Result", (base,), {"__slots__": (), "__reduce__": reduce})


def make_named_tuple(fields: tuple[str, ...], values: Sequence[Any]) -> Any:
    return _named_tuple_class(fields)(*values)
