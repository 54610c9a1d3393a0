"""Telling a spike in the loss from its usual scatter, and what to do about one."""

import math
from dataclasses import dataclass
from enum import Enum

# The level follows the loss over about twenty steps. Its widest swing is remembered for about a hundred.
LEVEL_MEMORY, SWING_MEMORY = 0.95, 0.99
# Losses to see before any can be called unusual.
LEAST_SEEN = 10
# A spike rises by this many times the widest swing, and by this share of the loss or of all that was gained.
SWINGS, MATERIAL = 3.0, 0.05
# After this many high losses in a row, the weights are suspected and not the batches.
ROLL_BACK_AFTER = 3
# If the loss stays high for this many even at weights that were good, the data have changed.
ACCEPT_AFTER = 12


class Action(Enum):
    STEP = "step"
    SKIP = "skip"
    ROLL_BACK = "roll back"


@dataclass
class SpikeDetector:
    seen: int = 0
    first: float = 0.0
    level: float = 0.0
    swing: float = 0.0
    high: int = 0
    """How many losses in a row were too high."""

    def judge(self, loss: float) -> Action:
        """What to do at a step with this loss, of which less is better."""
        gained = max(abs(self.level), self.first - self.level)
        limit = max(SWINGS * self.swing, MATERIAL * gained) if self.seen >= LEAST_SEEN else math.inf
        if not math.isfinite(loss) or (loss - self.level > limit and self.high < ACCEPT_AFTER):
            self.high += 1
            return Action.ROLL_BACK if self.high % ACCEPT_AFTER == ROLL_BACK_AFTER else Action.SKIP
        if 0 < self.high < ROLL_BACK_AFTER:
            # Hard batches that keep coming are part of the data, and must be learnt from.
            self.swing *= SWINGS
        if not self.seen:
            self.first = self.level = loss
        self.seen, self.high = self.seen + 1, 0
        self.swing = max(
            SWING_MEMORY * self.swing,
            abs(loss - self.level) if self.seen <= LEAST_SEEN else loss - self.level,
        )
        self.level += (loss - self.level) * max(1 - LEVEL_MEMORY, 1 / self.seen)
        return Action.STEP
