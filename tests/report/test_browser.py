"""The saved page in headless Chromium: what each slider shows is what the library computed."""

import os
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import steepest

HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"
HOSTILE = "</script><b>x"
PHONE = {"width": 390, "height": 800}


def himmelblau(x, y):
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


class Page:
    """A saved report, open in a tab that records its errors and requests."""

    def __init__(self, browser, html, folder, viewport=None, **device):
        path = folder / "report.html"
        path.write_text(html, encoding="utf-8")
        self.faults = []
        self.tab = tab = browser.new_page(viewport=viewport or {"width": 1100, "height": 700}, **device)
        tab.set_default_timeout(120_000)
        tab.on("console", lambda entry: entry.type == "error" and self.faults.append(entry.text))
        tab.on("pageerror", lambda error: self.faults.append(error.message))
        local = (path.as_uri(), "data:", "blob:")
        tab.on("request", lambda request: request.url.startswith(local) or self.faults.append(request.url))
        tab.goto(path.as_uri())

    def show(self, section):
        self.tab.evaluate("id => document.getElementById(id).scrollIntoView()", section)
        self.tab.wait_for_function("id => !stale.has(id)", arg=section)

    def slide(self, section, slider, position):
        self.show(section)
        self.tab.locator(f"#{section} [data-slider={slider}] input").fill(str(position))
        self.show(section)

    def traces(self, chart):
        return self.tab.evaluate("id => document.getElementById(id).data", f"chart-{chart}")

    def trace(self, chart, name):
        return next(trace for trace in self.traces(chart) if trace.get("name") == name)

    def points(self, chart, index):
        trace = self.traces(chart)[index]
        return np.column_stack([trace["x"], trace["y"]])

    def text(self, selector):
        return self.tab.locator(selector).all_text_contents()

    def reading(self, section, name):
        shown = self.text(f"#{section} dd")[self.text(f"#{section} dt").index(name)]
        return float(shown.replace("−", "-"))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        # With no graphics card, the 3-D surface needs WebGL in software.
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(browser, tmp_path):
    pages = []

    def opened(html, viewport=None, **device):
        pages.append(Page(browser, html, tmp_path, viewport, **device))
        return pages[-1]

    yield opened
    for page in pages:
        page.tab.close()
        assert page.faults == []


@pytest.fixture(scope="module")
def run():
    return steepest.minimize(HIMMELBLAU, {"x": 0.5, "y": 0.5}, trace=True)


@pytest.fixture(scope="module")
def shared_page(browser, run, tmp_path_factory):
    page = Page(browser, steepest.explain(run, max_time=600).html, tmp_path_factory.mktemp("page"))
    yield page
    page.tab.close()


@pytest.fixture
def page(shared_page):
    yield shared_page
    assert shared_page.faults == []


def test_the_step_slider_follows_the_trace(page, run):
    for step in (2, run.nit):
        page.slide("hill", "step", step)
        marker, in_space = page.trace("hill", "This step"), page.traces("surface")[-1]
        assert [*marker["x"], *marker["y"]] == pytest.approx(run.trace.x[step], abs=1e-9)
        assert in_space["z"] == pytest.approx([run.trace.fun[step]])
        assert page.reading("hill", "f") == pytest.approx(run.trace.fun[step], rel=1e-5)
    assert page.points("hill", 1) == pytest.approx(run.trace.x)
    assert page.tab.locator("#chart-surface canvas").count() and not page.tab.locator(".no-webgl").count()


def test_play_runs_to_the_last_step(page, run):
    page.slide("tangent", "step", run.nit - 2)
    page.tab.locator("#tangent button").click()
    page.tab.wait_for_selector("#tangent button:not(.playing)")
    assert page.text("[data-slider=step] output") == [str(run.nit)] * 3


def test_the_tangent_predicts_the_drop_of_the_chosen_step(page, run):
    x, fun, jac = run.trace.x, run.trace.fun, run.trace.jac
    page.slide("tangent", "step", 1)
    predicted, actual = (x[2] - x[1]) @ jac[1], fun[2] - fun[1]
    assert page.trace("tangent", "Predicted")["y"] == pytest.approx([predicted])
    assert page.trace("tangent", "Actual")["y"] == pytest.approx([actual])
    assert page.reading("tangent", "Actual drop") == pytest.approx(-actual, rel=1e-3)


def test_the_angle_slider_turns_the_arrow_and_reads_the_cosine(page, run):
    gradient = run.trace.jac[2]
    steepness = np.linalg.norm(gradient)
    page.slide("angle", "step", 2)
    for position, cosine in ((4, 0.5), (12, -1)):
        page.slide("angle", "angle", position)
        uphill, heading = (page.points("arrows", index)[1] for index in (-2, -1))
        assert uphill == pytest.approx(gradient / steepness, abs=1e-3)
        assert uphill @ heading == pytest.approx(cosine, abs=2e-3)
        assert page.reading("angle", "Measured slope") == pytest.approx(steepness * cosine, rel=1e-3)


def test_the_rate_slider_shows_the_run_at_that_rate(page):
    last = int(page.tab.locator("#rates input").get_attribute("max"))
    for position, comment in ((0, "Too small"), (9, "Good"), (last, "Diverging")):
        page.slide("rates", "rate", position)
        rate = float(page.text("#rates output")[0].replace("−", "-"))
        options = {"method": "gradient", "learning_rate": rate, "max_iter": 3, "tol": 0, "trace": True}
        trace = steepest.minimize(HIMMELBLAU, {"x": 0.5, "y": 0.5}, **options).trace
        shown = page.points("rate_path", 1)[:4]
        assert len(shown) > 1 and shown == pytest.approx(trace.x[: len(shown)])
        assert page.traces("rate_values")[0]["y"][:4] == pytest.approx(trace.fun)
        assert page.text("#rates .comment")[0].startswith(comment)


def test_clicking_a_start_shows_its_path(page):
    page.show("starts")
    layer = page.tab.locator("#chart-basins .scatterlayer .trace").nth(3)
    start = page.points("basins", 5)[2]
    box = layer.locator(".point").nth(2).bounding_box()
    before = page.text("#starts output")
    page.tab.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.tab.wait_for_function("old => document.querySelector('#starts output').value != old", arg=before[0])
    page.show("starts")
    trace = steepest.minimize(HIMMELBLAU, dict(zip("xy", start, strict=True)), trace=True).trace
    assert page.points("basins", 2) == pytest.approx(trace.x, abs=1e-4)
    assert page.traces("start_values")[0]["y"] == pytest.approx(trace.fun)


def test_the_start_slider_shows_a_path_that_descends_the_function(page):
    page.slide("starts", "start", 7)
    heights = himmelblau(*page.points("basins", 2).T)
    assert page.traces("start_values")[0]["y"] == pytest.approx(heights, rel=1e-3, abs=1e-3)


def test_a_model_learns_on_a_phone_and_its_names_stay_text(open_page):
    x = np.linspace(0, 3, 40)
    X, y = pd.DataFrame({HOSTILE: x}), pd.Series(1 + 2 * x + np.sin(9 * x), name="<img src=a>&amp;%{x}")
    model = steepest.LinearRegression(method="gradient", learning_rate=0.2, trace=True).fit(X, y)
    page = open_page(steepest.explain(model, language="zh").html, PHONE)
    page.slide("learning", "epoch", 3)
    slope, intercept = model.result_.trace.x[3]
    across, up = page.points("fit", 1).T
    assert up == pytest.approx(intercept + slope * across, abs=1e-4)
    assert page.text("#chart-fit .xtitle") == [HOSTILE] and page.text("#chart-fit .ytitle") == [y.name]
    page.show("coefficients")
    assert page.text("#chart-coefficients .ytick") == [HOSTILE]
    assert page.text("#coefficients td")[0] == HOSTILE
    assert page.tab.locator("main b, main img").count() == 0
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_one_class_is_chosen_for_the_whole_page(open_page):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    X = rng.standard_normal((90, 3)) + np.eye(3)[y]
    model = steepest.LogisticRegression().fit(X, np.array(list("abc"))[y])
    page = open_page(steepest.explain(model).html)
    page.tab.locator("#quality select").select_option(label="c")
    page.show("quality")
    assert page.traces("roc")[0]["name"].startswith("c: AUC")
    page.show("coefficients")
    assert page.tab.locator("#coefficients select").input_value() == "2"
    largest = np.abs(model.coef_[2] * X.std(axis=0)).argmax()
    assert page.text("#chart-coefficients .ytick")[0] == f"x{largest}"
    name, value = page.text("#coefficients td:visible")[:2]
    assert name == f"x{largest}" and float(value.replace("−", "-")) == pytest.approx(
        model.coef_[2, largest], rel=1e-3
    )


def test_a_finger_turns_the_surface_sideways_and_scrolls_the_page_upward(open_page):
    page = open_page(steepest.explain("x^2 + 10*y^2").html, PHONE, has_touch=True, is_mobile=True)
    page.show("hill")
    surface, screen = page.tab.locator("#chart-surface"), page.tab.context.new_cdp_session(page.tab)

    def swipe(across, down):
        surface.scroll_into_view_if_needed()
        box, top = surface.bounding_box(), page.tab.evaluate("scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for part in range(9):
            point = {"x": x + across * part / 8, "y": y + down * part / 8}
            screen.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if part else "touchStart", "touchPoints": [point]},
            )
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return top

    eye = "document.getElementById('chart-surface')._fullLayout.scene._scene.getCamera().eye.x"
    first = page.tab.evaluate(eye)
    top = swipe(100, 0)
    page.tab.wait_for_function(f"first => Math.abs({eye} - first) > 0.5", arg=first)
    assert page.tab.evaluate("scrollY") == top
    page.tab.locator("#chart-surface + button").tap()
    page.tab.wait_for_function(f"first => Math.abs({eye} - first) < 1e-3", arg=first)
    page.tab.wait_for_function("top => scrollY > top + 50", arg=swipe(0, -140))


def test_a_dragged_zoom_can_be_undone(page):
    page.slide("hill", "step", 0)
    reach = "document.getElementById('chart-hill')._fullLayout.xaxis.range.join()"
    area, reset = page.tab.locator("#chart-hill .nsewdrag"), page.tab.locator("#chart-hill + button")
    area.scroll_into_view_if_needed()
    whole, box = page.tab.evaluate(reach), area.bounding_box()
    assert reset.is_hidden()
    page.tab.mouse.move(box["x"] + 60, box["y"] + 60)
    page.tab.mouse.down()
    page.tab.mouse.move(box["x"] + 180, box["y"] + 180, steps=4)
    page.tab.mouse.up()
    page.tab.wait_for_function(f"whole => {reach} != whole", arg=whole)
    reset.click()
    page.tab.wait_for_function(f"whole => {reach} == whole", arg=whole)
    assert reset.is_hidden()


def test_sliders_and_their_labels_agree_after_going_back(open_page):
    page = open_page(steepest.explain("x^4 - 3*x^2 + x").html)
    page.slide("hill", "step", 2)
    page.tab.goto("about:blank")
    page.tab.go_back()
    page.show("hill")
    assert page.tab.locator("#hill input").input_value() == page.text("#hill output")[0]


LONG = {
    "en": "Average household disposable income in the {} quarter of the previous year, in EUROS",
    "zh": "上一年度第{}季度按不变价格计算的家庭平均可支配收入总额，单位为人民币元",
}
# Each chart's box, the box of its plot, and the kind, text and box of each label in it.
MEASURE = """id => [...document.querySelectorAll(`#${id} .js-plotly-plot`)].map((chart) => {
  const box = (part) => ["left", "top", "right", "bottom"].map((side) => part.getBoundingClientRect()[side]);
  const labels = [...chart.querySelectorAll("svg text")].filter((label) => label.textContent);
  const kind = (label) => label.getAttribute("class") ?? label.parentNode.getAttribute("class");
  const plot = chart.querySelector(".nsewdrag") ?? chart;
  const found = labels.map((label) => [kind(label), label.textContent, box(label)]);
  return [chart.id, box(chart), box(plot), found];
})"""


@pytest.fixture(scope="module", params=LONG)
def long_named_pages(request):
    rng, language = np.random.default_rng(0), request.param
    names = [LONG[language].format(part) for part in ("first", "second", "third", "fourth", "5", "6", "7")]
    y = np.arange(150) % 3
    X = pd.DataFrame(rng.standard_normal((150, 3)) + np.eye(3)[y], columns=names[:3])
    classes, amounts = pd.Series(np.array(names)[4 + y], name=names[3]), X[names[2]].rename(names[3])
    models = (
        steepest.LogisticRegression(C=np.inf).fit(X[names[:2]], classes),
        steepest.LogisticRegression(l1_ratio=1).fit(X[names[:1]], classes.where(y == 0, names[5])),
        steepest.LinearRegression().fit(X[names[:1]], amounts),
    )
    return [steepest.explain(model, language=language) for model in models]


@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_are_neither_clipped_nor_overlapped_nor_alike(open_page, long_named_pages, width):
    for report in long_named_pages:
        page = open_page(report.html, {"width": width, "height": 900})
        for section in report.sections:
            page.show(section.name)
            for chart, frame, plot, labels in page.tab.evaluate(MEASURE, section.name):
                assert plot[2] - plot[0] > 170 and plot[3] - plot[1] > 20, chart
                for _, text, box in labels:
                    beyond = np.subtract(box, frame) * [-1, -1, 1, 1]
                    assert beyond.max() <= 2, (chart, text)
                for (kind, text, box), (other_kind, other, other_box) in combinations(labels, 2):
                    shared = np.minimum(box[2:], other_box[2:]) - np.maximum(box[:2], other_box[:2])
                    assert shared.min() <= 3, (chart, text, other)
                    named = {kind, other_kind} <= {"legendtext", "annotation-text", "xtitle", "ytitle"}
                    assert not (named and text == other), (chart, text)
        assert page.tab.evaluate("document.documentElement.scrollWidth") <= width
        for menu in page.tab.locator("select").all():
            assert len(set(menu.locator("option").all_text_contents())) == 3


def test_a_notebook_shows_the_page_in_a_frame(open_page):
    frame = steepest.explain("x^4 - 3*x^2 + x")._repr_html_()
    inner = open_page(f'<link rel="icon" href="data:,">{frame}').tab.frame_locator("iframe")
    inner.locator("#chart-hill .scatterlayer .trace").first.wait_for(state="attached")
    assert "minimum" in inner.locator("#verdict h2").inner_text()
