"""CUTEst's problems from A to H, as NumPy functions with exact derivatives.

They come from the ``sif2jax`` package. The rest of the alphabet is left out on purpose, so that it can show
whether a method is general. The catalogue and the compiled functions are kept in ``benchmarks/.cache``.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks.timing import best_time

CACHE = Path(__file__).parents[1] / ".cache" / "cutest"
# Slower problems would take up the whole run.
MAX_SECONDS_A_CALL = 2e-3
# The kind of problem, and the fewest and most variables, of each set.
SETS = {
    "small": ("free", 1, 100),
    "large": ("free", 101, 10_000),
    "residuals": ("residuals", 1, 100),
    "constrained": ("constrained", 1, 100),
}


@cache
def prepare() -> Path:
    """Set JAX up, and put stand-ins for the packages, whose own imports would build every problem."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_compilation_cache_dir", str(CACHE / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    root = Path(find_spec("sif2jax").origin).parent
    for folder in root, root / "cutest", *(path.parent for path in root.glob("cutest/_*/__init__.py")):
        name = ".".join(folder.relative_to(root.parent).parts)
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]
    bases = vars(import_module("sif2jax._problem"))
    vars(sys.modules["sif2jax"]).update({name: bases[name] for name in bases if name.startswith("Abstract")})
    return root


class Problem:
    """One problem. Each function is compiled when first used.

    ``rows`` gives the residuals or the constraints: ``equalities`` that must be 0, then any that must be ≥ 0.
    """

    def __init__(self, name: str, module: str) -> None:
        prepare()
        self.name, self.source = name, getattr(import_module(module), name)()
        self.start = np.array(self.source.y0, dtype=float).ravel()
        box = getattr(self.source, "bounds", None)
        self.bounded = box is not None
        self.lower, self.upper = (
            np.full(len(self.start), np.ravel(side), dtype=float) for side in box or (-np.inf, np.inf)
        )
        self.bounds = np.column_stack([self.lower, self.upper]) if self.bounded else None

    def objective(self, x):
        return self.source.objective(x, self.source.args).reshape(()).astype(float)

    def parts(self, x):
        from jax.flatten_util import ravel_pytree

        return [ravel_pytree(part)[0].astype(float) for part in self.source.constraint(x)]

    def constraint(self, x):
        import jax.numpy as jnp

        return jnp.concatenate(self.parts(x))

    def compiled(self, function: Callable, transform: str | None = None, *more: np.ndarray) -> Callable:
        import jax

        function = getattr(jax, transform)(function) if transform else function
        fast = jax.jit(function).lower(self.start, *more).compile()
        return lambda *arrays: np.array(fast(*(np.asarray(array, dtype=float) for array in arrays)))[()]

    @cached_property
    def equalities(self) -> int:
        import jax

        return jax.eval_shape(self.parts, self.start)[0].size

    @cached_property
    def fun(self) -> Callable:
        return self.compiled(self.objective)

    @cached_property
    def jac(self) -> Callable:
        return self.compiled(self.objective, "grad")

    @cached_property
    def hess(self) -> Callable:
        return self.compiled(self.objective, "hessian")

    @cached_property
    def rows(self) -> Callable:
        return self.compiled(self.constraint)

    @cached_property
    def rows_jac(self) -> Callable:
        return self.compiled(self.constraint, "jacfwd")


def listed() -> Iterator[tuple[str, str, str]]:
    """The name, module and kind of each problem that the package offers."""
    seen = set()
    for index in sorted(prepare().glob("cutest/_*/__init__.py")):
        text, folder = index.read_text(), index.parent.name
        offered = set(re.findall(r"^\s+([A-H]\w*)\(\),", text, re.MULTILINE))
        for module, names in re.findall(r"^from \.(\w+) import (\([^)]*\)|.*)", text, re.MULTILINE):
            for name in sorted(set(re.findall(r"\w+", names)) & offered - seen):
                seen.add(name)
                yield name, f"sif2jax.cutest.{folder}.{module}", folder


def catalogue() -> list[dict]:
    """Each problem that is small and quick enough for one of the sets. Making it takes some minutes."""
    path = CACHE / "catalogue.json"
    if not path.exists():
        entries = []
        for name, module, folder in listed():
            problem = Problem(name, module)
            size, kind = len(problem.start), "free"
            if hasattr(problem.source, "constraint"):
                kind = "residuals" if "equations" in folder else "constrained"
            if any(kind == wanted and low <= size <= high for wanted, low, high in SETS.values()):
                call = problem.fun if kind == "free" else problem.rows
                if best_time(lambda call=call, x=problem.start: call(x), 0, 5) < MAX_SECONDS_A_CALL:
                    entries.append({"name": name, "module": module, "kind": kind, "size": size})
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(entries))
    return json.loads(path.read_text())


def problems(which: str, only: str = "") -> Iterator[Problem]:
    """The problems of one of ``SETS`` whose names match the regular expression ``only``."""
    kind, low, high = SETS[which]
    for entry in catalogue():
        if entry["kind"] == kind and low <= entry["size"] <= high and re.search(only, entry["name"]):
            yield Problem(entry["name"], entry["module"])
