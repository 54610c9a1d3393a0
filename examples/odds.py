"""Odds ratios from a raw table: what makes a tip of 15% or more likely, in one waiter's 244 bills."""

import math

import plotly.data

import steepest

bills = plotly.data.tips(return_type="polars")
generous = (bills["tip"] >= 0.15 * bills["total_bill"]).alias("generous")

# Text columns are encoded for us. With no penalty, there are standard errors.
model = steepest.LogisticRegression(C=math.inf).fit(bills.drop("tip"), generous)
result = model.result_
print(result.message, model.summary(), sep="\n\n")

steepest.save(model, "generous.npz")
print(steepest.load("generous.npz").predict_proba(bills.head(3)))
