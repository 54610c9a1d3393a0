from .descent.directions import Direction as Direction
from .descent.result import Result as Result
from .descent.verdict import Status as Status
from .estimators.cross_validated import ElasticNetCV as ElasticNetCV
from .estimators.cross_validated import LassoCV as LassoCV
from .estimators.cross_validated import LogisticRegressionCV as LogisticRegressionCV
from .estimators.cross_validated import RidgeCV as RidgeCV
from .estimators.files import load as load
from .estimators.files import save as save
from .estimators.linear import ElasticNet as ElasticNet
from .estimators.linear import Lasso as Lasso
from .estimators.linear import LinearRegression as LinearRegression
from .estimators.linear import Ridge as Ridge
from .estimators.logistic import LogisticRegression as LogisticRegression
from .estimators.network import MLPClassifier as MLPClassifier
from .estimators.network import MLPRegressor as MLPRegressor
from .functions.api.minima import find_maxima as find_maxima
from .functions.api.minima import find_minima as find_minima
from .functions.api.minimize import maximize as maximize
from .functions.api.minimize import minimize as minimize
from .functions.api.scipy_method import scipy_method as scipy_method
from .report.explain import explain as explain
from .tables.read import read_table as read_table

__version__: str
