"""X as users give it, turned into a matrix: arrays without a copy, and frames through the encoder."""

from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy import sparse
from sklearn.utils import check_array

from steepest.tables.rows import Matrix

if TYPE_CHECKING:
    from steepest.tables.encode import Encoder

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and is_into_dataframe(X)


def matrix(X: Any) -> Matrix:
    """Floats in C or Fortran order, CSR or CSC. The pass that reads them finds NaN and infinity."""
    if type(X) is not np.ndarray or X.dtype not in FLOATS or X.ndim != 2 or not X.size:
        X = check_array(
            X, accept_sparse=("csr", "csc"), dtype=FLOATS, ensure_all_finite=False, input_name="X"
        )
    if sparse.issparse(X):
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X
    return np.asarray(X) if X.flags.forc and X.flags.aligned else np.array(X, order="C")


def learn_encoder(X: Any, categorical: Any, reference: bool) -> "Encoder":
    """The encoder for a frame, or for an array some of whose columns are codes."""
    from steepest.tables.encode import Encoder

    return Encoder.learn(X, categorical=categorical or ())
