"""Gradients, Jacobians and Hessian products of JAX functions."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from steepest.descent.line import Vector
from steepest.functions.problem.layout import Layout
from steepest.functions.problem.trees import Slot, TreeLayout

# Compiled programs that are kept, so that a loop of fits to new data compiles once.
MOST_KEPT = 16
COMPILED: OrderedDict[Any, Any] = OrderedDict()


def children(part: Any) -> tuple[dict[str, Any], Callable[[list[Any]], Any]] | None:
    """The named leaves of a class that is registered as a pytree, and how to put them together."""
    if type(part) is dict:  # JAX would sort the keys, and bounds follow the user's order.
        return None
    leaves, structure = jax.tree.flatten_with_path(part)
    if jax.tree_util.treedef_is_leaf(structure):
        return None
    names = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves]
    return dict(zip(names, (leaf for _, leaf in leaves), strict=True)), partial(jax.tree.unflatten, structure)


def numbers(part: Any) -> Any:
    """A JAX array as a NumPy one. None for anything else, and for a random key."""
    if not (isinstance(part, jax.Array) and jnp.issubdtype(part.dtype, jnp.number)):
        return None
    return np.asarray(part, np.float32 if part.dtype == jnp.bfloat16 else None)


def own_type(slot: Slot) -> Any:
    return jnp.result_type(slot.example, 1.0)


def like(array: Any, slot: Slot) -> jax.Array:
    return jax.device_put(np.array(array, own_type(slot)), getattr(slot.example, "sharding", None))


def deliver(layout: TreeLayout, w: Vector) -> Any:
    return layout.present(w)


def compiled(function: Callable[..., Any], *vectors: Any) -> Callable[..., Any]:
    """Traced afresh, since data that it reads may have changed. Only the very same program is used again."""
    traced, shape = jax.make_jaxpr(function, return_shape=True)(*vectors)
    data, structure = jax.device_put(traced.consts), jax.tree.structure(shape)

    def program(data: Any, *vectors: Any) -> Any:
        return jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, data))(*vectors)

    lowered = jax.jit(program, keep_unused=True).lower(data, *vectors)
    text = lowered.as_text()
    # A call back into Python is not part of the text.
    key = object() if "callback" in text else (text, *(array.sharding for array in data))
    run = COMPILED[key] = COMPILED.pop(key, None) or lowered.compile()
    if len(COMPILED) > MOST_KEPT:
        COMPILED.popitem(last=False)
    return lambda *vectors: jax.tree.unflatten(structure, run(data, *vectors))


class Derivatives:
    """``fun(x, *args)`` and its derivatives, at flat vectors. ``double`` runs it in double precision."""

    def __init__(self, fun: Callable[..., Any], args: Any, layout: Layout, double: bool) -> None:
        self.fun, self.args, self.layout, self.double = fun, args, layout, double
        self.types = None
        if isinstance(layout, TreeLayout) and not double:
            self.types = [own_type(slot) for slot in layout.slots]
        self.wide = double or jnp.result_type(float) == np.float64
        self.programs: dict[str, Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"programs": {}}

    def run(self, w: Any) -> Any:
        layout = self.layout
        if not isinstance(layout, TreeLayout):
            return self.fun(layout.restore(w), *self.args)
        parts = layout.parts(w)
        if self.types:
            parts = [part.astype(kind) for part, kind in zip(parts, self.types, strict=True)]
        return self.fun(layout.build(parts), *self.args)

    def number(self, w: Any) -> Any:
        return jnp.reshape(self.run(w), ())

    def output(self, w: Any) -> Any:
        answer = self.run(w)
        if isinstance(answer, Mapping):
            raise TypeError("Residuals and constraints must be an array, or a list of them.")
        return jnp.concatenate([jnp.ravel(part) for part in jax.tree.leaves(answer)])

    def call(self, name: str, ways: list[Callable[..., Any]], *vectors: Vector) -> Any:
        """By the first of these ways that works: compiled, or else step by step, as ``if x > 0`` needs."""
        with jax.enable_x64(self.wide):
            arrays = vectors if self.wide else [vector.astype(np.float32) for vector in vectors]
            if name not in self.programs:
                makers = [partial(make, way, *arrays) for make in (compiled, eager) for way in ways]
                for make in makers:
                    try:
                        answer = (program := make())(*arrays)
                    except Exception:
                        if make is makers[-1]:
                            raise
                    else:
                        self.programs[name] = program
                        return jax.device_get(answer)
            return jax.device_get(self.programs[name](*arrays))

    def value(self, w: Vector) -> Any:
        return self.call("value", [self.run], w)

    def value_and_gradient(self, w: Vector) -> tuple[Any, Vector]:
        def real(w: Any) -> tuple[Any, Any]:
            return (value := self.number(w)).real, value

        def backward(w: Any) -> Any:
            return jax.grad(real, has_aux=True)(w)

        # A while_loop can be differentiated only forwards.
        gradient, value = self.call("gradient", [backward, jax.jacfwd(real, has_aux=True)], w)
        return value.item(), np.asarray(gradient, float)

    def hessian_product(self, w: Vector, move: Vector) -> Vector:
        def product(w: Any, move: Any) -> Any:
            return jax.jvp(jax.grad(lambda w: self.number(w).real), (w,), (move,))[1]

        return np.asarray(self.call("product", [product], w, move), float)

    def jacobian(self, w: Vector) -> Vector:
        ways = [jax.jacfwd(self.output), jax.jacrev(self.output)]
        if "jacobian" not in self.programs and sum(map(np.size, jax.tree.leaves(self.value(w)))) < len(w):
            ways.reverse()
        return np.asarray(self.call("jacobian", ways, w), float)


def eager(function: Callable[..., Any], *_: Any) -> Callable[..., Any]:
    return lambda *vectors: function(*map(jnp.asarray, vectors))
