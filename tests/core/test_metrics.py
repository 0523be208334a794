import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from cbir_core.evaluation.baselines import Baselines
from cbir_core.evaluation.metrics import GroundTruth, measure


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_the_measures_are_those_of_the_textbook(seed):
    random = np.random.default_rng(seed)
    labels, patients = np.arange(40) % 3, np.arange(40) // 2
    scores = random.random((40, 40)).astype(np.float32)
    quality = measure(GroundTruth(labels, patients, np.arange(40)), lambda queries: scores[queries])
    averages, precisions = [], []
    for query in range(40):
        others = patients != patients[query]
        right, ranked = labels[others] == labels[query], scores[query, others]
        averages.append(average_precision_score(right, ranked))
        precisions.append(right[np.argsort(-ranked)[:10]].mean())
    estimate = quality.precision_at[10]
    assert estimate.mean == pytest.approx(np.mean(precisions))
    assert estimate.low < estimate.mean < estimate.high
    assert quality.mean_average_precision.mean == pytest.approx(np.mean(averages))
    assert quality.recall_at[100] == 1


def test_ties_favour_nobody():
    truth = GroundTruth(np.arange(400) // 100, np.arange(400), np.arange(100))
    tied = measure(truth, lambda queries: np.zeros((len(queries), 400), np.float32))
    assert tied.mean_average_precision.mean == pytest.approx(truth.chance(), abs=0.05)


def test_every_rival_finds_plain_clusters():
    random, labels = np.random.default_rng(0), np.arange(300) % 10
    spread = random.normal(0, 0.3, (300, 160)) * np.geomspace(1, 0.05, 160)
    vectors = (random.normal(size=(10, 160))[labels] + spread).astype(np.float32)
    truth = GroundTruth(labels, np.arange(300), np.arange(300))
    for name, baseline in Baselines(vectors).all().items():
        scorer = baseline(128 if name == "RaBitQ" else 16)
        assert measure(truth, scorer).precision_at[10].mean > 0.6, name
