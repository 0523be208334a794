"""A mark's greys, found among the stored greys of other pictures."""

import cv2
import numpy as np

from cbir_core.features import marks, spots
from cbir_core.features.network import SIDE, Maps
from cbir_core.pixels.framing import Box
from cbir_core.search.density import Density

BRAIN, BLOOD, FLUID, BONE = 137, 150, 129, 240


def head(seed, grey=None, at=(84, 84)):
    picture = np.zeros((SIDE, SIDE), np.uint8)
    cv2.circle(picture, (112, 112), 96, BONE, -1)
    cv2.circle(picture, (112, 112), 88, BRAIN, -1)
    if grey:
        cv2.circle(picture, at, 12, grey, -1)
    noise = np.random.default_rng(seed).normal(0, 1.5, picture.shape)
    return (picture + noise).clip(0, 255).round().astype(np.uint8)


def greys_of(*pictures):
    return np.array([spots.greys(picture) for picture in pictures])


def density(background):
    picture = head(0, BLOOD)
    marked = marks.MarkedPictures(picture, picture, Box(*np.array([70, 70, 28, 28]) / SIDE), None)
    maps = Maps(np.ones((3, 14, 14, 512)), np.ones((3, 7, 7, 512)), np.ones((3, 28, 28, 128)))
    return Density(marks.describe([marked], maps), background)


def test_blood_is_told_from_fluid_of_its_shape_and_from_the_edge_of_bone():
    found = density(greys_of(*map(head, range(8))))
    greys = greys_of(head(9, BLOOD, (140, 124)), head(10, FLUID, (140, 124)), head(11))
    places = found.places(greys)
    assert np.unravel_index(places[0].argmax(), (28, 28)) == (124 // 8, 140 // 8)
    for blood, *others in found.anywhere(greys), places.max(axis=(1, 2)):
        assert blood > 0.7 and max(others) < 0.3


def test_a_picture_is_judged_apart_from_those_beside_it():
    found = density(greys_of(head(1)))
    greys = np.random.default_rng(0).integers(125, 155, (3, 28, 28), np.uint8)
    assert np.allclose(found.places(greys)[1], found.places(greys[1:2])[0])


def test_a_corner_is_blank_unless_the_index_holds_no_greys():
    [blank] = density(greys := greys_of(head(1))).blank(greys)
    assert blank[0, 0] and not blank[14, 14]
    assert not density(0 * greys).blank(0 * greys).any()
