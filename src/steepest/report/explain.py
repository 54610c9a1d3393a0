"""The entry point: from a function, a result or a model to its report."""

import sys
import time
from typing import TYPE_CHECKING, Any

from steepest.functions.curves.curve_fit import CurveFit
from steepest.models.assessment import Assessment
from steepest.models.fitted import Fitted
from steepest.report.page import Report
from steepest.report.words import Words

if TYPE_CHECKING:
    from steepest.functions.api.result import Optimum


def explain(
    subject: Any,
    x0: Any = None,
    y: Any = None,
    *,
    language: str = "en",
    maximize: bool = False,
    window: Any = None,
    max_time: float | None = None,
    held_out: tuple[Any, Any] | None = None,
    **options: Any,
) -> Report:
    """Pictures of a real run, as a report that shows in a notebook and saves as one HTML file.

    ``explain(function, x0)`` and ``explain(formula)`` run `minimize` first, or `maximize` if asked, with any
    of its ``options``. ``explain(result)`` draws a run or a `curve_fit`. ``window`` is a (low, high) pair for
    each variable to draw, and ``max_time`` the seconds to spend on calling the function for the pictures.

    ``explain(model)`` draws a fit from its training rows, and ``explain(model, X, y)`` scores it on others,
    which may have a ``sample_weight`` and an ``offset``.
    ``held_out`` gives such rows' targets, as numbers or class indices, and the predictions made for them.

    ``explain(optimizer)`` draws the loss and each layer's rate, for `steepest.torch.Optimizer`.
    """
    words = Words(language)
    if max_time is not None and not max_time > 0:
        raise ValueError(f"max_time must be a positive number of seconds, not {max_time!r}.")
    # Asked of the class, since an estimator that is not fitted raises its own clear error for `model_`.
    subject = subject.model_ if hasattr(type(subject), "model_") else subject
    if isinstance(subject, Fitted | Assessment):
        from steepest.report.model.compose import model_report

        given = {"X": options.pop("X", x0), "y": y}
        given |= {name: options.pop(name, None) for name in ("sample_weight", "offset")}
        _refuse("a model", maximize=maximize or None, window=window, max_time=max_time, **options)
        assessment = subject if isinstance(subject, Assessment) else Assessment.of(subject)
        return model_report(assessment, given, held_out, words)

    if isinstance(subject, CurveFit):
        from steepest.report.curve import curve_report

        _refuse("a curve", x0=x0, y=y, held_out=held_out, window=window, max_time=max_time, **options)
        return curve_report(subject, words)

    # Nobody has an optimizer without having imported it, and PyTorch is not loaded for anything else.
    if "steepest.torch" in sys.modules and isinstance(subject, sys.modules["steepest.torch"].Optimizer):
        from steepest.report.training import training_report

        _refuse("an optimizer", x0=x0, y=y, held_out=held_out, window=window, max_time=max_time, **options)
        return training_report(subject, words)

    from steepest.report.function.compose import function_report

    _refuse("a function", y=y, held_out=held_out)
    began = time.monotonic()
    result = _result(subject, x0, maximize, options)
    return function_report(result, language, window, max_time, spent=time.monotonic() - began)


def _result(subject: Any, x0: Any, maximize: bool, options: dict[str, Any]) -> "Optimum":
    from steepest.functions.api import minimize as optimize
    from steepest.functions.api.result import Optimum
    from steepest.report.function.default_start import default_start

    if isinstance(subject, list) and subject and isinstance(subject[0], Optimum):
        subject = subject[0]  # The best of `find_minima`'s.
    if isinstance(subject, Optimum):
        _refuse("a result, whose run is already made", x0=x0, maximize=maximize or None, **options)
        return subject
    if not (isinstance(subject, str) or callable(subject)):
        raise TypeError(
            "explain takes a function, a formula, the result of minimize, maximize or curve_fit, or one of "
            f"steepest's fitted models, not {type(subject).__name__}."
        )
    if x0 is None and isinstance(subject, str) and not options.get("constraints"):
        x0 = default_start(subject, options.get("bounds"), maximize)
    options["trace"] = True
    return (optimize.maximize if maximize else optimize.minimize)(subject, x0, **options)


def _refuse(subject: str, **arguments: Any) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise TypeError(f"{', '.join(given)} cannot be used to explain {subject}.")
