"""The size at which a method wants to see a picture."""

from dataclasses import dataclass

from cbir_core.arrays import Picture
from cbir_core.pixels import Frame


@dataclass(frozen=True)
class View:
    side: int

    def of(self, frame: Frame) -> Picture:
        return frame.for_features(self.side, self.side)
