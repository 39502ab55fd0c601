"""An instance of a compiled model: its entry points, bound to a state of their own."""

import functools
import operator
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ._engines import Engine, State, open_contents
from ._interface.arrays import Array, to_numpy
from ._interface.entry_points import EntryPoint
from ._state.arrays import ArrayState

# Stands in for the state of a model that has none.
_EMPTY = ArrayState([])


class Method:
    """An entry point of an instance."""

    def __init__(self, entry: EntryPoint, state: State | None) -> None:
        self._entry = entry
        self._state = state

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Runs the model on NumPy, torch or TensorFlow arrays, and answers in the first one's kind.

        A CUDA model also takes torch CUDA tensors or CuPy arrays, and then runs asynchronously on
        the current stream. A NamedTensor may have its axes in any order.
        """
        if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
            # Dynamo cannot follow the runtime, and must run the call between two of its graphs.
            return torch.compiler.disable(self.__call__)(*inputs, **keywords)
        return self._entry.run(inputs, keywords, self._state)

    def profile(self, /, *inputs: Any, **keywords: Any) -> list[tuple[str, float]]:
        """Runs the model once, and returns the module path and the seconds of each launch.

        It runs on a copy of the state.
        """
        return self._entry.profile(inputs, keywords, self._state and self._state.copy())

    def limits(self) -> list[tuple[str, float, float]]:
        """Returns the least time of each launch on this CPU, at the sizes of the last call.

        That is its module path, the seconds of its products, and those of its memory traffic.
        """
        return self._entry.engine.limits()


class Instance(Method):
    """A compiled model with a state of its own. Calling it runs the first entry point.

    The others are its methods. Instances share the weights, and may run on different threads.
    """

    def __init__(self, engine: Engine, *, threads: int | None = None) -> None:
        first, *others = engine.entries
        self._engine, self._threads = engine, threads
        self._entry = EntryPoint(engine)
        self._entries = {first: self._entry} | {
            own: EntryPoint(engine.entry(own)) for own in others
        }

    def _share[T: Instance](self, kind: type[T]) -> T:
        """Returns an instance in the first state. It shares the entry points and their arenas."""
        twin = object.__new__(kind)
        vars(twin).update(vars(self))
        vars(twin).pop("_state", None)
        return twin

    @functools.cached_property
    def _state(self) -> State | None:  # type: ignore[override]
        """A cache may be large, so it is made when it is first needed."""
        state: State | None = self._engine.create_state() if self._engine.states else None
        # Of two threads that get here at once, the first wins.
        state = vars(self).setdefault("_state", state)
        return state

    def __getattr__(self, name: str) -> Method:
        if entry := vars(self).get("_entries", {}).get(name):
            return Method(entry, self._state)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._entries]

    def __repr__(self) -> str:
        first, *others = self._entries
        lines = [f"<qtensor.{type(self).__name__} for {self.target}", str(self._entries[first])]
        lines += [f".{name}{self._entries[name]}" for name in others]
        if count := len(self._engine.states):
            lines.append(f"{count} state{'s' * (count > 1)}")
        return "\n  ".join(lines) + ">"

    @property
    def target(self) -> str:
        """The target whose code runs, such as "cpu:avx2"."""
        return self._engine.target

    @property
    def entries(self) -> list[str]:
        """The names of the entry points."""
        return list(self._entries)

    def reset(self) -> None:
        """Goes back to the state that the model had when it was compiled."""
        (self._state or _EMPTY).reset()

    def copy(self) -> Self:
        """Returns an instance that goes on from this one's state, by itself."""
        twin = self._share(type(self))
        if state := vars(self).get("_state"):
            twin._state = state.copy()
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the .qtm file and the state."""
        state = self.state_dict() if vars(self).get("_state") else None
        return _unpickle, (type(self), self._engine.to_bytes(), self._threads), state

    def __setstate__(self, state: Mapping[str, Array]) -> None:
        self.load_state_dict(state)

    @property
    def sizes(self) -> dict[str, int]:
        """The current size of each dynamic axis of the state."""
        return (self._state or _EMPTY).sizes

    def truncate(self, axis: str, size: int) -> None:
        """Keeps the first `size` positions along a dynamic axis, in every state that has it."""
        if (size := operator.index(size)) < 0:
            raise ValueError(f"size must be at least 0, but is {size}")
        (self._state or _EMPTY).truncate(axis, size)

    def select(self, axis: str, indices: Iterable[int]) -> None:
        """Does what `index_select` does along a named axis, in every state that has it."""
        numbers = list(map(operator.index, indices))
        if min(numbers, default=0) < 0:
            raise ValueError(f"indices must be at least 0, but one is {min(numbers)}")
        (self._state or _EMPTY).select(axis, numbers)

    def state_dict(self, *names: str) -> dict[str, Array]:
        """Returns a copy of each of these states, or else of all, by its name."""
        known = [name for name, *_ in self._engine.states]
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"there is no state {unknown[0]!r}; the model has {known}")
        return {name: (self._state or _EMPTY).read(name) for name in names or known}

    def load_state_dict(self, states: Mapping[str, Any]) -> None:
        """Takes what `state_dict` has given, from any instance of the same model."""
        known = [name for name, *_ in self._engine.states]
        if states.keys() != set(known):
            raise ValueError(f"the model has the states {known}, but was given {list(states)}")
        arrays = {}
        for name, dtype, axes in self._engine.states:
            array = to_numpy(states[name], dtype, f"the state {name!r}")
            sizes = [
                n for n, (*_, is_dynamic) in zip(array.shape, axes, strict=False) if is_dynamic
            ]
            # With no size at all, a state takes its batch from the next call.
            if not sizes or any(sizes):
                arrays[name] = array
        # A trial finds a wrong shape before anything has changed.
        for state in (self._engine.create_state(), self._state or _EMPTY):
            state.reset()
            for name, array in arrays.items():
                state.write(name, array)


def _unpickle(kind: type[Instance], contents: bytes, threads: int | None) -> Instance:
    # A worker pool hangs if unpickling fails, so a model that cannot run here fails when called.
    return kind(open_contents(contents, threads, must_run=False), threads=threads)
