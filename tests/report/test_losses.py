"""Pages of models with other losses than the squared error."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics

import steepest

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 2, (300, 1))
EXPOSURE = RNG.uniform(0.2, 5, 300)
COUNTS = RNG.poisson(EXPOSURE * np.exp(0.3 + 0.8 * X[:, 0])).astype(float)
AMOUNTS = RNG.gamma(3, np.exp(5 + X[:, 0]) / 3)


class LogCosh(steepest.Loss):
    def terms(self, score, target):
        error = score - target
        return np.logaddexp(error, -error), np.tanh(error), 1 - np.tanh(error) ** 2


def sections(report):
    return {section.name: section for section in report.sections}


def scores(report):
    rows = sections(report)["quality"].table.rows
    return {name: [float(cell.replace("−", "-")) for cell in cells] for name, *cells in rows}


def test_counts_with_exposure_are_drawn_as_rates_and_judged_by_their_deviance():
    offset = np.log(EXPOSURE)
    model = steepest.PoissonRegressor(alpha=0).fit(X, COUNTS, offset=offset)
    peer = sm.GLM(COUNTS, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit()
    report = steepest.explain(model)
    assert report.summary.title == "A Poisson regression"
    assert scores(report)["Deviance"] == pytest.approx(
        [peer.deviance / 300, peer.null_deviance / 300], rel=1e-3
    )
    rows, line = report.figure("fit").data[:2]
    assert rows.y == pytest.approx(COUNTS / EXPOSURE, abs=1e-3)
    assert line.y == pytest.approx(np.exp(peer.params[0] + peer.params[1] * line.x), abs=1e-3)
    residuals = report.figure("residuals").data[0]
    assert residuals.x == pytest.approx(peer.fittedvalues, abs=1e-3)
    assert residuals.y == pytest.approx(peer.resid_deviance, abs=1e-3)
    table = sections(report)["coefficients"].table
    assert table.header[-1] == "Rate ratio" and "logarithm" in sections(report)["coefficients"].text
    assert float(table.rows[0][-1]) == pytest.approx(np.exp(peer.params[1]), rel=1e-3)
    with pytest.raises(ValueError, match="offset"):
        steepest.explain(model, X, COUNTS)
    assert scores(steepest.explain(model, X, COUNTS, offset=offset)) == scores(report)


def test_a_quantile_says_what_share_of_the_rows_it_has_below_it():
    model = steepest.QuantileRegressor(quantile=0.9, alpha=0).fit(X[:200], AMOUNTS[:200])
    report, predicted = steepest.explain(model, X[200:], AMOUNTS[200:]), model.predict(X[200:])
    text = sections(report)["quality"].text
    assert "90% of the rows" in text and f"{np.mean(AMOUNTS[200:] <= predicted):.1%} do" in text
    loss = metrics.mean_pinball_loss(AMOUNTS[200:], predicted, alpha=0.9)
    assert scores(report)["Pinball loss"][0] == pytest.approx(loss, rel=1e-3)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("model", "y", "name"),
    [
        (steepest.GammaRegressor(alpha=0), AMOUNTS, "Gamma"),
        (steepest.TweedieRegressor(power=1.5, alpha=0.01), AMOUNTS * (COUNTS > 2), "Tweedie"),
        (steepest.HuberRegressor(), AMOUNTS, "Huber"),
        (steepest.QuantileRegressor(alpha=0), AMOUNTS, "0.5 quantile"),
        (steepest.LinearModel(loss="binomial"), COUNTS / (1 + COUNTS), "binomial"),
        (steepest.LinearModel(loss=LogCosh), np.log(AMOUNTS), "LogCosh"),
    ],
)
def test_each_loss_has_its_own_line_and_its_own_hill(model, y, name, language):
    report = steepest.explain(model.fit(X, y), language=language)
    assert report.summary.success and (language == "zh" or name in report.summary.title)
    line = report.figure("fit").data[1]
    assert line.y == pytest.approx(model.predict(line.x[:, None]), abs=1e-4 * np.ptp(line.y))
    assert report.figure("loss").data[0].y[-1] == pytest.approx(model.result_.fun)
    if "quantile" not in name:
        assert float(sections(report)["hill"].readings["f"].options[-1]) == pytest.approx(
            model.result_.fun, rel=1e-5
        )
    assert ("Found the best fit" in report.html) == (language == "en" and name != "LogCosh")


def test_a_group_of_zero_counts_is_not_said_to_separate_classes():
    group = np.arange(40.0)[:, None] % 2
    with pytest.warns(UserWarning):
        model = steepest.PoissonRegressor(alpha=0).fit(group, group[:, 0] * 3)
    summary = steepest.explain(model).summary
    assert not summary.success and "all zero" in summary.finding and "classes" not in summary.finding
