"""Fit curves with honest errors, to Gapminder's data: first one, and then one for each country."""

import numpy as np
import plotly.data

import steepest

countries = plotly.data.gapminder(return_type="polars").sort("country", "year")
latest = countries.filter(year=2007)


def life_expectancy(income, floor, gain, half_income):
    return floor + gain * income / (half_income + income)


# No start is given, and the parameters differ in size by a factor of a hundred.
result = steepest.curve_fit(life_expectancy, latest["gdpPercap"].to_numpy(), latest["lifeExp"].to_numpy())
print(result.summary())
print("\nProfile of half_income: {:.0f} to {:.0f}".format(*result.profile("half_income")["half_income"]))
print("Ceiling: {:.1f} ± {:.1f} years".format(*result.derived("floor + gain")))
print("A country at $10,000: {2:.0f} to {3:.0f} years".format(*result.band(10_000, kind="prediction")))


def population(year, in_1980, doubling_time):
    return in_1980 * 2 ** ((year - 1980) / doubling_time)


years, people = np.arange(1952, 2008, 5), countries["pop"].to_numpy().reshape(len(latest), -1)
fits = steepest.curve_fit_many(population, years, people, {"in_1980": people[:, 6], "doubling_time": 50})
print(f"\n{fits.summary()}\n")
for row in np.argsort(fits.params["doubling_time"])[:3]:
    country, time, error = latest["country"][int(row)], fits.x[row, 1], fits.stderr()[row, 1]
    print(f"{country} doubled every {time:.1f} ± {error:.1f} years")
