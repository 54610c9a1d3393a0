"""Sections as HTML. Every piece of text goes through `escape`, and all data through `_literal`."""

import json
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from steepest.report.choice import Choice, Slider
from steepest.report.labels import LINE, distinct, width
from steepest.report.section import Chart, Section, Summary, Table
from steepest.report.words import Words


def document(summary: Summary, sections: list[Section], words: Words) -> str:
    from plotly.offline import get_plotlyjs

    assets = files("steepest.report") / "assets"
    data = {
        "sliders": {each.name: vars(each) for section in sections for each in section.sliders},
        "sections": {section.name: _moving_parts(section) for section in sections},
    }
    return Template((assets / "page.html").read_text(encoding="utf-8")).substitute(
        language=words("html_language"),
        title=escape(f"{summary.title} · {summary.subject}"),
        style=(assets / "page.css").read_text(encoding="utf-8"),
        body=_summary(summary, sections, words) + "".join(_section(each, words) for each in sections),
        data=_literal(data),
        reset=escape(words("reset_view")),
        plotly=get_plotlyjs(),
        script=(assets / "page.js").read_text(encoding="utf-8"),
    )


def _moving_parts(section: Section) -> dict[str, Any]:
    return {
        "sliders": [slider.name for slider in section.sliders],
        "charts": {chart.name: {"data": chart.traces, "layout": chart.layout} for chart in section.charts},
        "readings": list(section.readings.values()),
        "comment": section.comment,
    }


def _literal(data: Any) -> str:
    """JavaScript that cannot close the element it stands in. Plotly leaves a gap at each NaN in it."""
    return json.dumps(data, separators=(",", ":"), default=_plain).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    return (
        {"$slider": value.slider, "options": value.options} if isinstance(value, Choice) else value.tolist()
    )


def _tag(name: str, text: str, kind: str = "") -> str:
    """An element that holds text, or nothing if there is no text."""
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>" if text else ""


def _pairs(pairs: dict[str, str], kind: str) -> str:
    items = "".join(f"<div>{_tag('dt', key)}<dd>{escape(value)}</dd></div>" for key, value in pairs.items())
    return f'<dl class="{kind}">{items}</dl>' if items else ""


def _summary(summary: Summary, sections: list[Section], words: Words) -> str:
    links = "".join(f'<a href="#{section.name}">{escape(section.title)}</a>' for section in sections)
    # It has the particulars, such as a tolerance or the cause of a failure.
    unfolded = " open" * (words.language == "en")
    return f"""<header>{_tag("h1", summary.title)}{_tag("p", summary.subject, "subject")}</header>
<section id="verdict" class="{"success" if summary.success else "failure"}">
{_tag("h2", summary.headline)}{_tag("p", summary.finding)}
<p>{_tag("strong", words("next"))} {escape(summary.advice)}</p>{_pairs(summary.facts, "facts")}
<details{unfolded}>{_tag("summary", words("message"))}<p lang="en">{escape(summary.message)}</p></details>
</section><nav>{links}</nav>"""


def _section(section: Section, words: Words) -> str:
    sliders = "".join(_slider(slider, words) for slider in section.sliders if len(slider.labels) > 1)
    readings = _pairs(dict.fromkeys(section.readings, ""), "readings")
    charts = "".join(map(_chart, section.charts))
    return f"""<section id="{section.name}">{_tag("h2", section.title)}{_tag("p", section.text)}
<div class="sliders">{sliders}</div><div class="charts">{charts}</div>
{readings}<p class="comment"></p>{_tables(section.table)}
{"".join(_tag("p", note, "note") for note in section.notes)}{_remarks(section.remarks, words)}</section>"""


def _remarks(remarks: list[str], words: Words) -> str:
    """Folded away on a page in another language."""
    notes = "".join(_tag("p", remark, "note") for remark in remarks)
    if not notes or words.language == "en":
        return notes
    return f'<details>{_tag("summary", words("remarks"))}<div lang="en">{notes}</div></details>'


def _chart(chart: Chart) -> str:
    shape = "tall" if chart.tall else "solid" if "scene" in chart.layout else "square"
    plot = f'<div id="chart-{chart.name}" class="{shape}" style="height:{chart.height}px"></div>'
    return f"<figure>{_tag('figcaption', chart.title)}{plot}</figure>"


def _slider(slider: Slider, words: Words) -> str:
    last, title = len(slider.labels) - 1, escape(slider.title)
    # Without autocomplete, a browser that comes back to the page does not put old positions in the controls.
    control = f'aria-label="{title}" autocomplete="off"'
    if slider.menu:
        options = "".join(
            f'<option value="{k}">{escape(text)}</option>' for k, text in enumerate(distinct(slider.labels))
        )
        menu = f"<span>{title}</span><select {control}>{options}</select>"
        # The chosen name is repeated in full where the list has had to cut it.
        menu += "<output></output>" * (max(map(width, slider.labels)) > LINE)
        return f'<div class="slider menu" data-slider="{slider.name}">{menu}</div>'
    button = f'<button type="button">{_tag("span", words("play"))}{_tag("span", words("pause"))}</button>'
    mark = ""
    if slider.mark:
        position, name = slider.mark
        mark = f'<span class="mark" style="--at:{position / last:.4f}">{escape(name)}</span>'
    return f"""<div class="slider" data-slider="{slider.name}">
<span class="name">{title} <output></output></span>{button if slider.plays else ""}
<span class="track"><input type="range" min="0" max="{last}" {control}>{mark}</span></div>"""


def _tables(table: Table | Choice | None) -> str:
    """All the tables of a choice are in the page, and the script shows one."""
    if not isinstance(table, Choice):
        return _table(table) if table else ""
    return f'<div data-choice="{table.slider}">{"".join(map(_table, table.options))}</div>'


def _table(table: Table) -> str:
    def cell(name: str, text: str) -> str:
        # A long name may break anywhere, so that the numbers beside it stay in sight.
        kind = ' class="long"' if width(text) > LINE else ""
        return f"<{name}{kind}>{escape(text)}</{name}>"

    rows = [[cell("th", text) for text in table.header]]
    rows += [[cell("td", text) for text in texts] for texts in table.rows]
    body = "".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    return f'<div class="table"><table>{body}</table></div>'
