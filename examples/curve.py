"""Fit a curve of your own, with standard errors: life expectancy against income, in Gapminder's 2007 data.

The three variables differ in size by a factor of a thousand, and all start at 1.
"""

import plotly.data

import steepest

countries = plotly.data.gapminder(year=2007, return_type="polars")
income, years = countries["gdpPercap"].to_numpy(), countries["lifeExp"].to_numpy()


def squared_error(p):
    curve = p["floor"] + p["gain"] * income / (p["half_income"] + income)
    return ((curve - years) ** 2).sum()


start = {"floor": 1, "gain": 1, "half_income": 1}
result = steepest.minimize(squared_error, start, bounds={"half_income": (0, None)})
print(result.summary("squares", points=len(years)))
