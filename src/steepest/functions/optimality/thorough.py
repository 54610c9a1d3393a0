"""The examination of a point in few variables that is not the bottom of a plain bowl."""

import math
from typing import Any

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import EPSILON, mixture
from steepest.functions.derivatives.probes import NEAR, Probe
from steepest.functions.derivatives.resolution import CLEAR, FARTHEST
from steepest.functions.optimality.bowl import fits
from steepest.functions.optimality.corners import leave_corner
from steepest.functions.optimality.dense import Basis, decompose
from steepest.functions.optimality.flat import RESTARTS, Exploration, Shape
from steepest.functions.optimality.ladder import Findings
from steepest.functions.optimality.nonsmooth import Kinks
from steepest.functions.optimality.profile import Corrector
from steepest.functions.optimality.site import Site

# A scan takes about 150 calls, and a walk several descents. Beyond these, directions are tried in mixes.
SCANS, WALKS = 8, 4
FITS = 5


def examine_thoroughly(site: Site, patient: bool) -> tuple[Findings, Basis]:
    """The findings count only if the site is not beaten. If ``patient``, kinks are followed in any case."""
    resolution, objective, point = site.resolution, site.objective, site.point
    free = ~beside_bounds(site)
    basis = fitted_basis(site, free)
    height = basis.height
    while True:
        if (newton := -basis.slopes @ basis.stiff).any():
            if basis.slopes @ basis.slopes > height / CLEAR:
                site.search(newton)
            else:
                site.visit(newton)
        # Only then, since a long soft probe can gain by what it holds of the stiff directions.
        for one in basis.soft if not site.beaten else ():
            if min(one.up, one.down) < site.lowest.value - point.value - resolution.tolerance:
                site.search(one.move if one.up < one.down else -one.move)
        smooth = basis.kinked or site.beaten or fits(site, point, basis.stiff, basis.slopes, height, None)
        if smooth or height <= 3 * CLEAR * resolution.noise:
            break
        height = max(height / 1e3, 3 * CLEAR * resolution.noise)
        basis = decompose(site, free, height)
    if walled := [i for one in basis.soft if is_walled(site, one) for i in np.flatnonzero(one.move).tolist()]:
        # A fall that has led this close to the edge will not stop short of it.
        site.beaten &= abs(point.w[walled]).min() > 1 / FARTHEST
        return Findings(walled=sorted(set(walled))), basis
    if site.beaten and not (patient and basis.kinked):
        return Findings(rough=basis.jump), basis
    if basis.jump:
        return Findings(rough=basis.jump), basis
    corrector = None
    if len(stiff := basis.stiff) and not basis.kinked:
        corrector = Corrector.along(site, stiff)
    exploration = Exploration(site, corrector, basis.steps)
    idle = explore_variables(exploration, basis)
    if basis.kinked:
        findings = exploration.findings(resolution.height)
        return (findings if findings.sloping else follow_kinks(site, idle, findings)), basis
    explore_bounds(exploration, ~free & (objective.lower < objective.upper), stiff)
    explore_valleys(
        exploration, [one for one in basis.soft if not set(np.flatnonzero(one.move)) <= set(idle)]
    )
    if len(basis.soft) > 1:
        exploration.walk_back()
    findings = exploration.findings(resolution.tolerance)
    findings.constant = (
        len(exploration.named[Shape.LEVEL] & set(idle)) == free.sum() > 0
        and not point.value < resolution.first
    )
    if not smooth or (basis.soft and illegible(site, basis)):
        findings.rough = resolution.noise
    return findings, basis


def beside_bounds(site: Site) -> Any:
    """The variables on a bound, or so near one that a probe has no room on that side."""
    objective, w = site.objective, site.point.w
    gaps = np.where(w - objective.lower < objective.upper - w, objective.lower, objective.upper) - w
    beside = gaps == 0
    for i in np.flatnonzero(~beside & (abs(gaps) < 1e-4 * site.resolution.size(w))).tolist():
        beside[i] = (
            site.visit(gaps * (np.arange(len(w)) == i)).value < site.point.value + 10 * site.resolution.height
        )
    return beside


def fitted_basis(site: Site, free: Any) -> Basis:
    """The basis at a height that its own measurements bear out."""
    resolution = site.resolution
    for _ in range(FITS):
        basis = decompose(site, free, height := resolution.height)
        floor = resolution.floor
        site.refit(measured_lengths(site, basis, height))
        resolution.floor = min(resolution.floor, floor)
        resolution.settle(site.point)
        if (
            not (basis.kinked and not basis.jump and was_noise(site, basis))
            and height / 300 < resolution.height
        ):
            break
    return basis


def measured_lengths(site: Site, basis: Basis, height: float) -> Vector:
    """Infinite for a variable that has no part in a stiff direction, and no wall close by."""
    lengths = np.hypot.reduce(basis.stiff, initial=0.0)
    alone = np.where(
        basis.steps < 1e-3 * site.resolution.size(site.point.w), basis.steps / math.sqrt(height), math.inf
    )
    # Along a long soft direction, no share of a variable settles it. So go on until rounding does.
    loose = any(site.reach(one.move) > 1e-5 for one in basis.soft)
    return np.where(lengths > 0, lengths, alone) * (1e6 if loose else 1.0)


def was_noise(site: Site, basis: Basis) -> bool:
    """Whether what passed for a kink is noise, which is measured again over the probes' own length."""
    resolution, before = site.resolution, site.resolution.noise
    steps = np.where(basis.steps < 1e-3 * site.scale, basis.steps, 0.0)
    resolution.measure(site.point, steps * mixture(len(steps)))
    return resolution.noise > 30 * before


def is_walled(site: Site, soft: Probe) -> bool:
    """Whether values that are not finite lie right beside the point."""
    if (abs(soft.move) > 1e-9 * site.resolution.size(site.point.w)).any():
        return False
    return any(site.objective.probe(site.point.w + way * soft.move) == math.inf for way in (2, -2))


def illegible(site: Site, basis: Basis) -> bool:
    """Whether the noise is too loud for the lack of a clear slope to mean anything."""
    resolution, point = site.resolution, site.point
    terms = resolution.height * float(np.sum((site.scale / basis.steps) ** 2))
    if resolution.height > 1e-2 * terms and resolution.height > 1e-3 * (resolution.first - point.value) > 0:
        return True
    if (
        resolution.noise > max(1e-6 * abs(point.value), 1e-12 * terms)
        and resolution.measured >= resolution.noise
    ):
        return True
    next_float = site.objective.value(site.objective.project(point.w * (1 + 4 * EPSILON)))
    return next_float - point.value > CLEAR * resolution.height


def explore_variables(exploration: Exploration, basis: Basis) -> list[int]:
    """Scan the variables that do next to nothing alone, to one side at least, and return those."""
    site = exploration.site
    sizes, idle = site.resolution.size(site.point.w), []
    for one in basis.soft:
        if np.count_nonzero(one.move) == 1:
            i = int(np.flatnonzero(one.move)[0])
            step = one.move * (NEAR * sizes[i] / one.move[i])
            changes = (site.visit(way * step).value - site.point.value for way in (1, -1))
            if any(abs(change) <= site.resolution.height / 10 for change in changes):
                idle.append(i)
    # Those that have some effect somewhere are the ones that may be on a plateau.
    shapes = {
        i: exploration.scan(i)
        for i in sorted(idle, key=lambda i: basis.steps[i] / sizes[i])[:SCANS]
        if not site.beaten
    }
    idle = [i for i in idle if shapes.get(i) is not Shape.CUPPED]
    exploration.named[Shape.LEVEL].update(set(idle) - set(shapes))
    if idle:
        exploration.restart(list(np.diag(sizes)[idle]), (0.01, -0.01, 1.0, -1.0))
    return idle


def explore_bounds(exploration: Exploration, held: Any, stiff: Vector) -> None:
    """Step each variable off its bound, which may be a crest; then together, those that are held weakly."""
    site, weak = exploration.site, []
    resolution, objective, w = site.resolution, site.objective, site.point.w
    sizes = resolution.size(w)
    for i in np.flatnonzero(held).tolist():
        move, width = np.zeros(len(w)), min(objective.upper[i] - objective.lower[i], FARTHEST)
        linear = 3 * resolution.height / abs(site.point.gradient[i])
        step, way = (
            max(min(linear, 1e-4 * sizes[i]), 4 * EPSILON * abs(w[i])),
            1 if w[i] - objective.lower[i] < objective.upper[i] - w[i] else -1,
        )
        while not site.beaten:
            move[i] = way * min(step, width)
            change = site.visit(move).value - site.point.value
            if change > resolution.height or step >= width:
                break
            step *= 8 if step < 30 * sizes[i] else step / sizes[i]
        if site.beaten:
            return site.search(move)
        if change <= resolution.visible:
            exploration.named[Shape.LEVEL].add(i)
        if not linear / 3 < step < 3 * linear or site.visit(move / 3).value - site.point.value < change / 5:
            weak.append(move * min(3.0, sizes[i] / abs(move[i])))
    if weak:
        leave_corner(site, np.array(weak) / 3, stiff)
        exploration.restart(weak, (1.0, 0.03), one_way=True)
    return None


def explore_valleys(exploration: Exploration, soft: list[Probe]) -> None:
    """If a random mix of the directions is level, they all are. Otherwise each has a walk of its own."""
    site = exploration.site
    if site.beaten or not soft:
        return
    reaches = np.array([site.reach(one.move) for one in soft])
    if len(soft) == 1:
        exploration.walk(soft[0].move)
        return
    # Square to each other, or one long direction could make up most of every mix.
    square = (
        np.linalg.qr(np.array([soft[k].move / site.scale for k in np.argsort(-reaches)]).T)[0].T * site.scale
    )
    moves = [move * (NEAR / site.reach(move)) for move in square]
    mix = Exploration(site, exploration.corrector, exploration.steps)
    shape = mix.walk(mixture(len(soft)) @ np.array(moves) * min(reaches.min() / NEAR, 1.0))
    if shape is Shape.LEVEL:
        exploration.named[shape] |= mix.named[shape]
        return
    for k in np.argsort(-reaches)[:WALKS].tolist():
        if not site.beaten:
            exploration.walk(soft[k].move)
    exploration.restart(moves, (0.3, -0.3, 3.0, -3.0), most=2 * RESTARTS)


def follow_kinks(site: Site, idle: list[int], findings: Findings) -> Findings:
    objective = site.objective
    kinks = Kinks(
        site, [i for i in np.flatnonzero(objective.lower < objective.upper).tolist() if i not in idle]
    )
    surrounded = kinks.settle()
    site.lowest, site.beaten = kinks.lowest, kinks.lowest.value < site.point.value - 1e3 * kinks.finest
    return Findings(kinks.finest, flat=findings.flat) if surrounded else Findings(rough=site.resolution.noise)


def metric_of(site: Site, basis: Basis) -> Vector | None:
    """Axes to go on with: the stiff ones, short ones where ``f`` is soft, and those of held variables."""
    unit, lengths = math.sqrt(site.resolution.height), site.lengths
    held = np.isinf(basis.steps)
    soft = [one.move * min(1.0, NEAR / site.reach(one.move)) / unit for one in basis.soft]
    if len(basis.stiff) + len(soft) + held.sum() != len(held):
        return None
    axes = np.diag(np.where((lengths > 0) & (lengths < math.inf), lengths, site.resolution.usual))
    axes[~held] = np.vstack([basis.stiff, *soft])
    return axes
