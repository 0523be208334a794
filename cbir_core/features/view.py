"""The size at which a method wants to see a picture."""

from dataclasses import dataclass

from cbir_core.arrays import Picture
from cbir_core.pixels import Frame


@dataclass(frozen=True)
class View:
    side: int
    keep_shape: bool = False
    """If so, `side` is only the most that the longer side may have. If not, both are made so."""

    def of(self, frame: Frame) -> Picture:
        if not self.keep_shape:
            return frame.for_features(self.side, self.side)
        factor = min(self.side / max(frame.rows, frame.columns), 1)
        return frame.for_features(*(max(round(n * factor), 1) for n in (frame.columns, frame.rows)))
