import cmath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cbir_core.codes import hamming
from cbir_core.codes.fft import centred_fft_code
from cbir_core.codes.product import ProductCodec
from cbir_core.features import opponent_sift
from cbir_core.features.fisher import Mixture
from cbir_core.index.table import place_in_group
from cbir_core.methods import Vgg16FftPaper, fisher_pq
from tests.scenes import picture


def as_published(means, threshold, bits):
    """Algorithms 1 and 2 of the paper, step by step."""
    kept = [m for m in range(512) if sum(row[m] == 0 for row in means) / len(means) < threshold]
    for row in means:
        f = [row[m] for m in kept]
        n = len(f)
        real = [
            sum(f[j] * cmath.exp(-2j * cmath.pi * k * j / n) for j in range(n)).real
            for k in range(min(bits, n))
        ]
        yield [value / real[0] > 0 for value in real] + [False] * (bits - len(real))


@settings(max_examples=8)
@given(
    st.integers(0, 2**32 - 1), st.sampled_from([0.1, 0.25, 0.5, 1.0]), st.sampled_from([16, 128])
)
def test_the_papers_code_is_its_equations(seed, threshold, bits):
    random = np.random.default_rng(seed)
    means = (random.random((8, 512)) * (random.random((8, 512)) > random.random(512))).astype("<f2")
    features = means.view(np.uint8)
    codes = Vgg16FftPaper(threshold, bits).fit(features).encode(features)["code"]
    expected = list(as_published(means.astype(float).tolist(), threshold, bits))
    assert np.unpackbits(codes, axis=1).astype(bool).tolist() == expected


def test_an_image_without_activations_has_a_code_of_zeros():
    nothing = np.zeros((1, Vgg16FftPaper.feature_bytes), np.uint8)
    assert not Vgg16FftPaper().default_codec.encode(nothing)["code"].any()


def test_every_bit_of_the_mended_code_varies_by_itself():
    vectors = np.random.default_rng(0).normal(size=(4000, 258)).astype(np.float32)
    bits = np.unpackbits(centred_fft_code(vectors, 256), axis=1)
    assert np.abs(np.corrcoef(bits.T) - np.eye(256)).max() < 0.1


@given(arrays(np.uint8, st.tuples(st.integers(1, 60), st.sampled_from([2, 8, 9, 32]))), st.data())
def test_the_scan_is_brute_force(codes, data):
    count = data.draw(st.integers(1, len(codes)))
    distances = np.bitwise_count(codes ^ codes[0]).sum(axis=1)
    [found] = hamming.nearest(codes[:1], codes, count)
    assert len(set(found)) == count
    assert distances[found].tolist() == sorted(distances)[:count]


@given(st.lists(st.integers(0, 5)))
def test_place_in_group(groups):
    expected = [groups[:at].count(group) for at, group in enumerate(groups)]
    assert place_in_group(np.array(groups, np.uint64) * np.uint64(2**60 + 77)).tolist() == expected


def test_asymmetric_search_is_brute_force_on_the_decoded_codes():
    vectors = np.random.default_rng(0).normal(size=(300, fisher_pq.PROJECTED)).astype("<f2")
    features = vectors.view(np.uint8)
    codec = ProductCodec(fisher_pq.vectors, ProductCodec.train(fisher_pq.vectors(features)[:100]))
    codes = codec.encode(features)["code"]
    [probe] = codec.probes(features[:1])
    distances = np.sum((codec.decode(codes) - vectors[0]) ** 2, axis=1)
    assert distances[probe.nearest({"code": codes}, 20)[0]] == pytest.approx(
        np.sort(distances)[:20], rel=1e-4
    )


def test_a_fisher_vector_is_the_gradient_of_the_log_likelihood():
    random = np.random.default_rng(0)
    points = random.integers(0, 9, (50, 3), np.uint8)
    weights, means = np.array([0.3, 0.7], "f"), random.uniform(2, 6, (2, 3)).astype("f")
    variances = random.uniform(3, 6, (2, 3)).astype("f")

    def likelihood(means):
        densities = np.exp(-((points[:, None] - means) ** 2) / variances / 2) / np.sqrt(variances)
        return np.log(densities.prod(axis=2) @ weights).sum()

    steps = 1e-5 * np.eye(6).reshape(6, 2, 3)
    gradient = np.array([likelihood(means + s) - likelihood(means - s) for s in steps])
    gradient *= np.sqrt(variances / weights[:, None]).ravel()
    expected = np.sign(gradient) * np.sqrt(np.abs(gradient) / np.abs(gradient).sum())
    mixture = Mixture(np.zeros(3, "f"), np.eye(3, dtype="f"), weights, means, variances)
    assert mixture.fisher_vector(points) == pytest.approx(expected, abs=1e-3)


def test_opponent_sift_sees_colour_and_gives_grey_the_same_either_way():
    grey = picture("rings")[:32]
    plain, as_colour = (opponent_sift.opponent_sift(p) for p in (grey, np.dstack([grey] * 3)))
    assert plain.shape == (32, 128, 384) and not plain[..., :256].any()
    assert np.abs(plain.astype(int) - as_colour).mean() < 0.5
    assert opponent_sift.opponent_sift(np.dstack([grey, 255 - grey, grey]))[..., :256].any()
