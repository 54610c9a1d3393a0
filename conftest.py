"""Code that needs an extra is tested only where that extra is installed."""

from importlib.util import find_spec

NEEDS = {
    "torch": ["src/steepest/torch", "src/steepest/functions/derivatives/torch.py", "tests/torch"],
    "jax": ["src/steepest/functions/derivatives/jax.py"],
}
collect_ignore = [path for extra, paths in NEEDS.items() if not find_spec(extra) for path in paths]
