"""A four-parameter logistic in log cost, fitted to a fleet's mean."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from scipy.special import expit

from unstuck.analysis.curves import CURVE_POINTS, chained_mean
from unstuck.analysis.fleet import Fleet
from unstuck.analysis.intervals import Estimate, Floats, Indices, estimate

MIN_POINTS = 8
PASSED = 0.05  # as a share of the whole gain
BENT = 0.5  # a curve has bent once its slope is below this share of its steepest


@dataclass(frozen=True)
class Sigmoid:
    start: float
    limit: float
    middle: float  # in log cost
    steepness: float

    def __call__(self, log_costs: Floats) -> Floats:
        share = expit(self.steepness * (log_costs - self.middle))
        return np.asarray(self.start + (self.limit - self.start) * share)

    def has_bent(self, log_costs: Floats) -> bool:
        share = expit(self.steepness * (log_costs - self.middle))
        slopes = share * (1 - share)
        return bool(slopes[-1] < BENT * slopes.max())


@dataclass(frozen=True)
class SigmoidFit:
    fleet: Fleet
    sigmoid: Sigmoid
    r_squared: float  # on the scale on which scores are averaged
    # None where it is not identified. It is a ceiling where higher is better. A limit of its
    # interval is open (infinite, or zero for ratios) if many resampled fleets have not bent.
    floor: Estimate | None

    def predict(self, costs: ArrayLike) -> Floats:
        return self.fleet.from_scale(self.sigmoid(np.log(costs)))


def fit_log_sigmoid(fleet: Fleet, rng: np.random.Generator) -> SigmoidFit | None:
    """None if the mean has too few points to fit, or never moves."""
    costs = fleet.checkpoints(CURVE_POINTS)
    x, values = np.log(costs), fleet.to_scale(fleet.best_at(costs))
    mean = chained_mean(values)
    if len(costs) < MIN_POINTS or not np.ptp(mean) > 0:
        return None
    sigmoid = _fit(x, mean)
    r_squared = 1 - np.sum((mean - sigmoid(x)) ** 2) / np.sum((mean - mean.mean()) ** 2)

    def floor(draw: Indices) -> float:
        y = chained_mean(values[draw])
        if not np.ptp(y) > 0:
            return float(fleet.from_scale(y[-1]))
        fitted = _fit(x, y)
        unbounded = -np.inf if fleet.minimize else np.inf
        return float(fleet.from_scale(fitted.limit if fitted.has_bent(x) else unbounded))

    # A late drop that the curve cannot follow leaves a "limit" that the fleet has already passed.
    passed = (mean[-1] - sigmoid.limit) / (mean[-1] - mean[0]) > PASSED
    settled = sigmoid.has_bent(x) and not passed
    identified = estimate(floor, len(values), rng, 200) if settled else None
    return SigmoidFit(fleet, sigmoid, float(r_squared), identified)


def _fit(x: Floats, y: Floats) -> Sigmoid:
    """The two levels are linear in the other two parameters, so only those are searched."""
    span = np.ptp(x)
    target = (y - y.mean()) / y.std()

    def residuals(middle: Floats, steepness: Floats) -> Floats:
        share = expit(steepness[..., None] * (x - middle[..., None]))
        share = share - share.mean(axis=-1, keepdims=True)
        share /= np.linalg.norm(share, axis=-1, keepdims=True)
        return np.asarray(target - share * (share @ target)[..., None])

    lower, upper = (x[0] - span / 2, 1 / span), (x[-1] + span / 2, 40 / span)
    grid = np.meshgrid(np.linspace(lower[0], upper[0], 25), np.geomspace(lower[1], upper[1], 12))
    nearest = np.square(residuals(*grid)).sum(axis=-1).argmin()
    guess = np.clip([axis.flat[nearest] for axis in grid], lower, upper)
    middle, steepness = least_squares(lambda p: residuals(*p), guess, bounds=(lower, upper)).x
    rise, start = np.polyfit(expit(steepness * (x - middle)), y, 1)
    return Sigmoid(start, start + rise, middle, steepness)
