import os
import subprocess
import sys
import textwrap

import pytest

CALLEE = "from steepest.models.compile import jitable\n@jitable\ndef number():\n    return {}\n"
CALLER = """
from callee import number
from steepest.models.compile import kernel
@kernel
def twice():
    return 2 * number()
"""
ON_TERMINAL = "import sys; sys.stderr.isatty = lambda: True; import caller; print(caller.twice())"
DATA = """
import numpy as np
from steepest.models.linear import fit_linear
from steepest.models.settings import LinearSettings
from steepest.tables.rows import Block
rng = np.random.default_rng(0)
def fit(rows, task="binary"):
    X = np.random.default_rng(0).standard_normal((rows, 10))
    return fit_linear(Block(X, (np.sin(np.arange(rows)) < X[:, 0]) * 1.0), LinearSettings(task)).result.fun
"""


def python(code, folder, **environment):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **environment}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.fixture
def package(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path


def test_compiling_is_announced_once_and_again_after_a_callee_changes(package):
    first, second = python(ON_TERMINAL, package), python(ON_TERMINAL, package)
    (package / "callee.py").write_text(CALLEE.format(5))
    runs = first, second, python(ON_TERMINAL, package)
    assert [(run.stdout, "Compiling" in run.stderr) for run in runs] == [
        ("2\n", True),
        ("2\n", False),
        ("10\n", True),
    ]


def test_kernels_run_with_nowhere_to_keep_them(package):
    # A file where each cache folder should be stops even a superuser from writing there.
    blocked = package / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    run = python("import caller; print(caller.twice())", package, **places)
    assert (run.stdout, run.stderr) == ("2\n", "")


def test_a_small_fit_imports_neither_numba_nor_scipy(tmp_path):
    code = (
        DATA + "fit(1000), fit(1000, 'regression')\nimport sys; print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert python(code, tmp_path).stdout == "set()\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_two_threads_and_then_a_forked_child_get_the_same_fit(tmp_path):
    code = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        values = list(ThreadPoolExecutor(2).map(fit, [40_000] * 4))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            values.append(pool.apply(fit, [40_000]))
        print(len(values), len(set(values)))
    """
    assert python(DATA + textwrap.dedent(code), tmp_path, OMP_NUM_THREADS="2").stdout == "5 1\n"
