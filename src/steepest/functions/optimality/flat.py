"""Directions in which ``f`` is no parabola: flat or higher-order minima, plateaus and hidden ways down."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from steepest.descent.line import Vector
from steepest.functions.derivatives.noise import mixture
from steepest.functions.derivatives.resolution import FARTHEST
from steepest.functions.optimality.ladder import Findings
from steepest.functions.optimality.profile import Corrector, Profile, Side
from steepest.functions.optimality.site import Site

# Where to look along one variable, in its sizes: finely at first, and then over the whole range of floats.
DISTANCES = np.concatenate(
    [2.0 ** np.arange(-4, 4, 0.5), 4.0 ** np.arange(2, 16), 10.0 ** np.arange(12, 300, 12)]
)
# And ever closer to where it is 0, since its size there is unknown.
SHARES = 1 - 2.0 ** -np.arange(1, 40)
# A valley that bends is followed for this share of the variables' scales, in strides that grow so fast.
WALK, STRIDE = 0.2, 16.0
# A variable takes part in a direction if it moves by this share of what the one that moves most does.
TAKES_PART = 1e-3
# A variable that has grown by this factor on its way onto level ground was running off.
GROWN = 1e3
# Random mixes of the directions; a saddle such as xy falls along half of them.
# Once one has risen there may well be another that falls, so the search goes on for longer.
RESTARTS, MOST_RESTARTS = 4, 30


class Shape(Enum):
    """What the profile along a direction is."""

    CUPPED = auto()
    LEVEL = auto()
    SHELF = auto()
    """Level as far as an edge."""
    TAIL = auto()
    """Level one way, and rising so gradually the other that the point is on the tail of a slope."""
    UNKNOWN = auto()


class Exploration:
    """Follows soft directions, and gathers the findings. It offers the site any lower point that it meets."""

    def __init__(self, site: Site, corrector: Corrector | None, steps: Vector) -> None:
        self.site, self.corrector = site, corrector
        self.steps = np.minimum(steps, site.scale)
        """Moves of each variable that change ``f`` alike."""
        self.growth = abs(site.point.w) / site.resolution.usual
        self.named: dict[Shape, set[int]] = {shape: set() for shape in Shape}

    def findings(self, resolution: float) -> Findings:
        site, named = self.site, self.named
        return Findings(
            resolution,
            sloping=sorted(named[Shape.TAIL]),
            rough=site.resolution.noise if named[Shape.UNKNOWN] else None,
            flat=sorted(named[Shape.LEVEL] | named[Shape.SHELF]),
        )

    def scan(self, i: int) -> Shape:
        """Along one variable alone, which hardly changes ``f`` at first."""
        site, heading = self.site, np.zeros(len(self.steps))
        heading[i] = size = site.resolution.size(site.point.w)[i]
        profile, origin = Profile(site, heading), -site.point.w[i] / size
        sides = []
        for way, bound in (1, site.objective.upper[i]), (-1, site.objective.lower[i]):
            distances = np.append(DISTANCES, way * origin * SHARES) if way * origin > 0 else DISTANCES
            room = min(abs(bound - site.point.w[i]), FARTHEST) / size
            sides.append(profile.side(way * np.unique(np.minimum(distances, room)), site.resolution.height))
        if (shape := self.shape(profile, sides)) is Shape.TAIL and self.at_bound(i, profile, sides):
            shape = Shape.SHELF
        elif shape is Shape.SHELF and self.growth[i] > GROWN:
            # Seen from so far out, any rise on the way back is abrupt.
            shape = Shape.TAIL
        self.named[shape].add(i)
        return shape

    def at_bound(self, i: int, profile: Profile, sides: list[Side]) -> bool:
        """Whether the level side of a tail ends at a bound, where it then has a minimum."""
        objective = self.site.objective
        return math.isfinite(objective.lower[i] if sides[0].risen else objective.upper[i])

    def walk(self, move: Vector, corrector: Corrector | None = None, far: bool = False) -> Shape:
        """Along the floor of a valley, from a move over which ``f`` changes little.

        If ``far``, a floor that stays straight is followed until rounding hides it.
        """
        site, reach = self.site, self.site.reach(move)
        profile = Profile(site, move / reach, corrector or self.corrector)
        wall, sides = site.resolution.height, []
        for way in 1, -1:
            sides.append(profile.side(self.strides(profile, way, reach, far), wall))
            if site.beaten:
                return Shape.UNKNOWN
        if bool(sides[0].risen) != bool(sides[1].risen) and (level := sides[bool(sides[0].risen)].level):
            # The gain on a gentle slope may only show a good way off.
            profile.side(level * 2.0 ** np.arange(1, 9), wall)
        shape = self.shape(profile, sides)
        if shape is Shape.SHELF and (self.growth * (abs(profile.heading) > site.scale / 10)).max() > GROWN:
            shape = Shape.TAIL
        ends = [profile.floors.get(side.level, site.point).w - site.point.w for side in sides]
        shares = abs(ends[0] - ends[1] if np.any(ends) else move) / self.steps
        self.named[shape].update(np.flatnonzero(shares > TAKES_PART * shares.max()).tolist())
        return shape

    def walk_back(self) -> None:
        """Flat variables that have grown far may only be flat so far out. Shrink them together."""
        grown = [i for i in self.named[Shape.LEVEL] if self.growth[i] > GROWN]
        if grown and not self.site.beaten:
            self.walk(self.site.point.w * np.isin(np.arange(len(self.steps)), grown) * (WALK / 3))

    def strides(self, profile: Profile, way: int, reach: float, far: bool) -> Iterator[float]:
        """Some way out; back to where the variables started, if that is this way; and on while it falls."""
        site, w = self.site, self.site.point.w
        distance = min(3 * reach, WALK)
        while distance < WALK / 2:
            yield way * distance
            distance *= STRIDE
        yield way * (distance := WALK)
        growth = self.growth * (way * profile.heading * np.sign(w) < -site.scale / 10)
        if growth.max() > 2:
            origin = abs(w / profile.heading)[growth.argmax()]
            for share in (1 - 4.0 ** -np.arange(0.5, min(math.log(growth.max(), 4), 26))).tolist():
                yield way * (distance := max(distance, share * origin))
        while distance * abs(profile.heading).max() < FARTHEST:
            if site.beaten:
                distance *= 2
            elif distance < 3 * reach or (far and profile.straight):
                distance *= STRIDE
            else:
                break
            yield way * distance

    def shape(self, profile: Profile, sides: list[Side]) -> Shape:
        risen = [side for side in sides if side.risen]
        if self.site.beaten:
            return Shape.UNKNOWN
        if not risen:
            return Shape.LEVEL if any(side.level for side in sides) else Shape.UNKNOWN
        if len(risen) == 1:
            if not any(side.level or side.risen for side in sides if side not in risen):
                return Shape.CUPPED if self.site.objective.bounded and not profile.lost else Shape.UNKNOWN
            return Shape.SHELF if profile.abrupt(risen[0]) else Shape.TAIL
        widest = max(sides, key=lambda side: abs(side.level))
        return Shape.SHELF if abs(widest.level) >= DISTANCES[0] and profile.abrupt(widest) else Shape.CUPPED

    def restart(self, moves: Sequence[Vector], distances: Sequence[float], one_way: bool = False) -> None:
        """Descend from random mixes of the moves, for a way down that none of them shows alone."""
        site, rose = self.site, False
        for draw in range(MOST_RESTARTS if len(moves) > 1 else 1):
            if site.beaten or (draw == RESTARTS and not rose):
                return
            weights = mixture(len(moves), draw)
            heading = (abs(weights) ** (1 + 3 * draw) if one_way else weights) @ np.array(moves)
            for distance in distances:
                change = Profile(site, heading, self.corrector).change(distance, thorough=True)
                rose |= (
                    abs(distance) < 1 and change > site.resolution.height and len(moves) < 2 * MOST_RESTARTS
                )
                if site.beaten:
                    return
