"""Linear and logistic models that choose their own penalty by cross-validation."""

from steepest.estimators.cross_validated.elastic_net import ElasticNetCV, LassoCV
from steepest.estimators.cross_validated.generalized import LinearModelCV
from steepest.estimators.cross_validated.logistic import LogisticRegressionCV
from steepest.estimators.cross_validated.ridge import RidgeCV

__all__ = ["ElasticNetCV", "LassoCV", "LinearModelCV", "LogisticRegressionCV", "RidgeCV"]
