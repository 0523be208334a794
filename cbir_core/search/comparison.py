"""How one query is compared with the images of each partition."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise

import numpy as np

from cbir_core.arrays import Features, Floats, Mask, Positions
from cbir_core.codes.codec import Codec, Probe
from cbir_core.index import Index, Partition, modalities_of
from cbir_core.index.library import Library
from cbir_core.index.vocabulary import wildcards
from cbir_core.learning.model import BALANCED_WEIGHT, LEARNT_WEIGHT
from cbir_core.pixels.framing import Box
from cbir_core.search.marked import MarkedExample
from cbir_core.search.query import Query, Ranking
from cbir_core.search.saved import MarkedImages
from cbir_core.search.shortlist import Candidates

_WEIGHTS = {Ranking.LOOKS: 0.0, Ranking.BALANCED: BALANCED_WEIGHT, Ranking.LEARNT: LEARNT_WEIGHT}


@dataclass(frozen=True)
class ExampleRows:
    """One example's rows in a table of (query images, candidates)."""

    images: slice
    weight: float


class Comparison:
    """Makes one query's probes for the scan, and scores candidates on their full features."""

    def __init__(self, index: Index, query: Query, library: Library | None = None) -> None:
        examples = [*query.like, *query.unlike]
        self._index, self._method = index, index.method
        size = index.method.feature_bytes
        self._images = np.concatenate([example.features[:, :size] for example in examples])
        bounds = pairwise(accumulate((len(example.features) for example in examples), initial=0))
        weights = [1 / len(query.like) for _ in query.like]
        weights += [-1 / len(query.unlike) for _ in query.unlike]
        self.parts = [ExampleRows(slice(*pair), w) for pair, w in zip(bounds, weights, strict=True)]
        self._whole = np.array([e.mark is None for e in examples for _ in e.features])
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
        self.marked: dict[int, MarkedExample] = {}
        """By the place of each marked example's image."""
        for example, part in zip(examples, self.parts, strict=True):
            if example.mark is not None:
                searched = list(compress(self.partitions, self._searches[:, part.images.start]))
                self.marked[part.images.start] = MarkedExample(
                    index,
                    library,
                    searched,
                    example.features,
                    example.mark[None],
                    query.normal_studies,
                )
        self._passed_over = None
        if library and query.is_marked and len(library.index):
            self._passed_over = MarkedImages(index, library, query.guarded_studies)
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
        return probes + [each.probe(partition) for n, each in self.marked.items() if asking[n]]

    def load(self, candidates: Candidates) -> tuple[Features, Mask]:
        """The features of the candidates that are to be compared, and which those are.

        For a marked query a byte for the MR weighting follows them, and then the spots.
        """
        wanted = np.ones(len(candidates), np.bool_)
        if self._passed_over:
            wanted = ~self._passed_over.mask(candidates)
        keys = candidates["key"][wanted].tolist()
        features, wanted[wanted.copy()] = self._index.features(keys, with_spots=bool(self.marked))
        if self.marked:
            weightings = self._weightings(candidates[wanted])
            features = np.insert(features, self._method.feature_bytes, weightings, axis=1)
        return features, wanted

    def compare(self, candidates: Features, sources: Positions) -> tuple[Floats, Floats]:
        """Visual similarity and score, each (query images, candidates), with -inf between an
        image and a partition that it does not search."""
        visual = np.empty((len(self._images), len(candidates)), np.float32)
        if self._whole.any():
            visual[self._whole] = self._codec.similarity(self._images[self._whole], candidates)
        scores = visual.copy()
        for place, marked in self.marked.items():
            weightings = candidates[:, self._method.feature_bytes]
            visual[place], scores[place] = marked.compare(self._codec, candidates, weightings)
        visual[~self._searches[sources].T] = scores[~self._searches[sources].T] = -np.inf
        for number, label_probabilities in self._probabilities.items():
            if model := self.partitions[number].model:
                theirs = model.label_probabilities(
                    self._method.vectors(candidates[sources == number])
                )
                scores[:, sources == number] += self._weight * label_probabilities @ theirs.T
        if not self._liked.all():
            scores[~self._liked] = self._unlike_margin(scores)
        return visual, scores / np.float32(self._scale)

    def region_in(self, key: int) -> Box | None:
        """Where the network sees the first marked region that an image meets well."""
        liked = [marked for place, marked in self.marked.items() if self._liked[place]]
        image = self._index.features([key], with_spots=True)[0] if liked else self._images[:0]
        return next(filter(None, (marked.box_in(image) for marked in liked if len(image))), None)

    @property
    def incidental_labels(self) -> set[int]:
        """The numbers of the labels that the models which count found the pictures not to show."""
        models = filter(None, (self.partitions[number].model for number in self._probabilities))
        return {label for model in models for label in model.incidental.tolist()}

    def likely_label(self, candidate: Features) -> int | None:
        """The number of the label that the models which count expect of one image, if any."""
        vectors = self._method.vectors(candidate)
        expected: list[tuple[float, int | None]] = [(0.0, None)]
        for number in self._probabilities:
            if model := self.partitions[number].model:
                expected += model.likeliest_labels(vectors)
        return max(expected, key=lambda pair: pair[0])[1]

    def _weightings(self, candidates: Candidates) -> Features:
        found = np.zeros(len(candidates), np.uint8)
        for number, partition in enumerate(self.partitions):
            columns, own = partition.table.columns, candidates["source"] == number
            if len(columns["key"]):
                rows = np.searchsorted(columns["key"], candidates["key"][own])
                found[own] = columns["weighting"].take(rows, mode="clip")
        return found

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
                label_probabilities[~self._liked] *= min(
                    label_probabilities[self._liked].sum(axis=1).max(), 1
                )
                if label_probabilities.any():
                    found[number] = label_probabilities
                    covered |= label_probabilities.any(axis=1)
        liked = (part for part in self.parts if part.weight > 0)
        return found if all(covered[part.images].mean() >= 0.5 for part in liked) else {}

    def _confidence(self, number: int) -> float:
        return float(self._probabilities[number][self._liked].sum(axis=1).max())
