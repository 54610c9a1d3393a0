"""Draw the figures in this folder from real reports: ``python docs/images/draw.py``. It needs Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import steepest

BOWL = "x^2 + 10*y^2", {"x": 3, "y": 1}
VALLEY = "(1 - x)^2 + 100*(y - x^2)^2", {"x": -1.2, "y": 1}
FOUR_MINIMA = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2", {"x": -0.5, "y": 0.5}
# The file's name, then the run, its options and the section to draw.
FIGURES = {
    "tangent": (BOWL, {"method": "gradient", "learning_rate": 0.04}, "tangent"),
    "angle": (BOWL, {"method": "gradient", "learning_rate": 0.04}, "angle"),
    "rates": (BOWL, {"method": "gradient", "learning_rate": 0.09}, "rates"),
    "hill": (VALLEY, {}, "hill"),
    "race": (VALLEY, {}, "race"),
    "starts": (FOUR_MINIMA, {}, "starts"),
}


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        for name, (run, options, section) in FIGURES.items():
            page = browser.new_page(viewport={"width": 1100, "height": 700})
            page.set_default_timeout(120_000)
            page.set_content(steepest.explain(*run, max_time=60, **options).html)
            page.evaluate("name => draw(name)", section)
            page.locator(f"#{section} .charts").screenshot(path=Path(__file__).parent / f"{name}.png")
            page.close()


if __name__ == "__main__":
    main()
