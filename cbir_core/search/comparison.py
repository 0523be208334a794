"""How one query is compared with the images of each partition."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from cbir_core.arrays import Features, Floats, Positions
from cbir_core.codes.centred import CentredCodec
from cbir_core.codes.codec import Codec, Probe
from cbir_core.codes.regions import Regions
from cbir_core.index import Index, Partition, modalities_of
from cbir_core.index.vocabulary import wildcards
from cbir_core.learning.model import BALANCED_WEIGHT, LEARNT_WEIGHT
from cbir_core.pixels.framing import Box
from cbir_core.search.query import Query, Ranking

_WEIGHTS = {Ranking.LOOKS: 0.0, Ranking.BALANCED: BALANCED_WEIGHT, Ranking.LEARNT: LEARNT_WEIGHT}


@dataclass(frozen=True)
class ExampleRows:
    """One example's rows in a table of (query images, candidates)."""

    images: slice
    weight: float


class Comparison:
    """Makes one query's probes for the scan, and scores candidates on their full features."""

    def __init__(self, index: Index, query: Query) -> None:
        examples = [*query.like, *query.unlike]
        self._method = index.method
        self._images = np.concatenate([example.features for example in examples])
        self._boxes = [example.region for example in examples for _ in example.features]
        bounds = pairwise(accumulate((len(example.features) for example in examples), initial=0))
        weights = [1 / len(query.like) for _ in query.like]
        weights += [-1 / len(query.unlike) for _ in query.unlike]
        self.parts = [ExampleRows(slice(*pair), w) for pair, w in zip(bounds, weights, strict=True)]
        self._whole = np.array([box is None for box in self._boxes])
        self._liked = np.arange(len(self._images)) < self.parts[len(query.like) - 1].images.stop

        targets = [name for example in examples for name in example.partitions]
        admits = wildcards(query.filter.modality or ["*"]).match
        self.partitions: Sequence[Partition] = [
            partition
            for name, partition in sorted(index.partitions.items())
            if len(partition.table)
            and any(map(admits, modalities_of(name)))
            and {None, name} & set(targets[: self._liked.sum()])
        ]
        self._searches = np.array(
            [[target in (None, p.name) for target in targets] for p in self.partitions], np.bool_
        ).reshape(len(self.partitions), len(targets))
        origins = [name for example in examples for name in example.origins or example.partitions]
        self._weight = _WEIGHTS[query.ranking]
        self._probabilities = self._query_probabilities(origins) if self._weight else {}
        self._scale = 1 + self._weight * max(map(self._confidence, self._probabilities), default=0)
        self.ranking = query.ranking if self._probabilities else Ranking.LOOKS
        """What really shapes the scores."""

    @property
    def has_sets(self) -> bool:
        return len(self._images) > len(self.parts)

    def probes(self, number: int) -> list[Probe]:
        partition, probes = self.partitions[number], []
        asking = self._searches[number] & self._liked
        if (whole := asking & self._whole).any():
            probes += partition.codec.probes(self._images[whole])
            if partition.model and number in self._probabilities:
                probes.append(partition.model.probe(self._method.vectors(self._images[whole])))
        for place, box in enumerate(self._boxes):
            if box and asking[place]:
                probes.append(_regions(partition.codec).probe(self._images[place, None], box))
        return probes

    def compare(self, candidates: Features, sources: Positions) -> tuple[Floats, Floats]:
        """Visual similarity and score, each (query images, candidates), with -inf between an
        image and a partition that it does not search."""
        visual = np.empty((len(self._images), len(candidates)), np.float32)
        if self._whole.any():
            visual[self._whole] = self._codec.similarity(self._images[self._whole], candidates)
        for place, box in enumerate(self._boxes):
            if box:
                image = self._images[place, None]
                visual[place] = _regions(self._codec).match(image, box, candidates)[0]
        visual[~self._searches[sources].T] = -np.inf
        scores = visual.copy()
        for number, label_probabilities in self._probabilities.items():
            if model := self.partitions[number].model:
                theirs = model.label_probabilities(
                    self._method.vectors(candidates[sources == number])
                )
                scores[:, sources == number] += self._weight * label_probabilities @ theirs.T
        if not self._liked.all():
            scores[~self._liked] = self._unlike_margin(scores)
        return visual, scores / np.float32(self._scale)

    def region_in(self, candidate: Features) -> Box | None:
        """Where the first marked region is best met."""
        for place, box in enumerate(self._boxes):
            if box and self._liked[place] and len(candidate):
                _, found = _regions(self._codec).match(self._images[place, None], box, candidate)
                return Box(*found[0].tolist())
        return None

    def likely_label(self, candidate: Features) -> int | None:
        """The number of the label that the models which count expect of one image, if any."""
        vectors = self._method.vectors(candidate)
        expected: list[tuple[float, int | None]] = [(0.0, None)]
        for number in self._probabilities:
            if model := self.partitions[number].model:
                expected += model.likeliest_labels(vectors)
        return max(expected, key=lambda pair: pair[0])[1]

    def _unlike_margin(self, scores: Floats) -> Floats:
        """By how much a candidate is nearer to each image to move away from than to the query.

        The nearness itself would also count against all that resembles the query, as a rejected
        hit does, and so lift what resembles neither.
        """
        best = [p.weight * scores[p.images].max(axis=0) for p in self.parts if p.weight > 0]
        liked = np.nan_to_num(best, neginf=0).sum(axis=0)
        return np.asarray(np.maximum(scores[~self._liked] - liked, 0), np.float32)

    @property
    def _codec(self) -> Codec:
        """The codec to score with. Several partitions share one, so that their scores compare."""
        alone = len(self.partitions) == 1
        return self.partitions[0].codec if alone else self._method.default_codec

    def _query_probabilities(self, origins: Sequence[str | None]) -> dict[int, Floats]:
        """The label probabilities of the query's images, for each partition whose model counts.

        A model applies only to a whole image that is like those it learnt from, is not of another
        modality, and searches no other partition, whose cases would be outscored. Unless models
        apply to half of each liked example, none counts.
        """
        found, covered = {}, np.zeros(len(self._images), np.bool_)
        eligible = self._whole & (self._searches.sum(axis=0) == 1)
        for number, partition in enumerate(self.partitions):
            if model := partition.model:
                vectors = self._method.vectors(self._images)
                own = np.array([origin in (None, partition.name) for origin in origins])
                known = eligible & own & self._searches[number] & model.applies_to(vectors)
                label_probabilities = model.label_probabilities(vectors) * known[:, None]
                # Or an example to move away from could outweigh a query that is less familiar.
                label_probabilities[~self._liked] *= (
                    label_probabilities[self._liked].sum(axis=1).max()
                )
                if label_probabilities.any():
                    found[number] = label_probabilities
                    covered |= label_probabilities.any(axis=1)
        liked = (part for part in self.parts if part.weight > 0)
        return found if all(covered[part.images].mean() >= 0.5 for part in liked) else {}

    def _confidence(self, number: int) -> float:
        return float(self._probabilities[number][self._liked].sum(axis=1).max())


def _regions(codec: Codec) -> Regions:
    if not isinstance(codec, CentredCodec) or codec.regions is None:
        raise ValueError("This method stores nothing of regions. Crop the example instead.")
    return codec.regions
