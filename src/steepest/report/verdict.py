"""The verdict in plain words, built from a result's status, variables and numbers."""

from collections.abc import Sequence

from steepest.descent.result import Result
from steepest.report.section import Summary
from steepest.report.words import TABLE, Words, digits_for, number


def summary(
    result: Result,
    values: Sequence[float],
    words: Words,
    *,
    title: str,
    subject: str,
    model: bool = False,
    kind: str = "",
    measure: str = "",
) -> Summary:
    """``values`` starts with the value at the start, and ends with the value at the end.

    A string whose key begins with ``kind``, such as ``network_advice_stalled``, replaces the general one.
    ``measure`` is the key of what the values are, if they are neither f nor a training loss.
    """

    def phrase(part: str) -> str:
        key = f"{part}_{result.status.name.lower()}"
        keys = f"{kind}_{key}", f"model_{key}" if model else key, key
        return words(next(key for key in keys if key in TABLE["strings"]))

    sentences = [phrase("finding")]
    if len(values) > 1:
        what = words(measure or ("the_loss" if model else "the_function"))
        first, last = (number(values[k], digits_for(values[-1], values[0] - values[-1])) for k in (0, -1))
        sentences.insert(0, words("went", what=what, first=first, last=last))
    if result.variables:
        sentences.append(words("concerns", names=words.listed(result.variables)))
    advice = words("advice_rate", rate=result.advised_rate) if result.advised_rate else phrase("advice")
    finding = words("space").join(sentences)
    return Summary(title, subject, result.success, phrase("verdict"), finding, advice, {}, result.message)
