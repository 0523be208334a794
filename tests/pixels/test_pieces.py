"""Files whose parts are repeated, padded or tiled give the plain picture."""

import numpy as np
import pytest
from pydicom import uid

from cbir_core.pixels import NotSearchable
from tests.pixels.build import assert_twins, dataset, display, encode, item, opened, ramp


def test_of_two_meta_headers_the_first_counts():
    true, older = (
        encode(dataset(ramp(), syntax=syntax))
        for syntax in (uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian)
    )
    end, older_end = (144 + int.from_bytes(file[140:144], "little") for file in (true, older))
    assert_twins(true[:end] + older[132:older_end] + true[end:], true)


def test_a_meta_header_out_of_order_still_tells_the_transfer_syntax():
    true = encode(dataset(ramp(), syntax=uid.DeflatedExplicitVRLittleEndian))
    syntax, length = true.index(b"\2\0\x10\0UI"), true[132:144]
    assert_twins(true[:132] + true[144:syntax] + length + true[syntax:], true)


def test_a_thumbnail_of_one_frame_is_shown_whatever_place_it_states():
    place = item(RowPositionInTotalImagePixelMatrix=0, ColumnPositionInTotalImagePixelMatrix=0)
    thumbnail = dataset(
        ramp(),
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        TotalPixelMatrixRows=4000,
        TotalPixelMatrixColumns=4000,
        PerFrameFunctionalGroupsSequence=[item(PlanePositionSlideSequence=[place])],
    )
    assert_twins(thumbnail, dataset(ramp()))


def test_frames_of_one_bit_may_each_start_on_a_byte():
    masks = np.random.default_rng(0).integers(0, 2, (6, 9, 9), np.uint8)
    plain, padded = (dataset(masks, BitsAllocated=1, BitsStored=1, HighBit=0) for _ in range(2))
    plain.PixelData = np.packbits(masks, bitorder="little").tobytes()
    padded.PixelData = np.packbits(masks.reshape(6, -1), 1, bitorder="little").tobytes()
    assert np.array_equal(display(padded, 5), display(plain, 5))


@pytest.mark.parametrize("order", [range(6), [4, 0, 5, 2, 1, 3]])
def test_a_small_level_of_a_slide_is_one_picture(order):
    whole = np.random.default_rng(0).integers(0, 255, (32, 48), np.uint8)
    corners = [(n // 3 * 16, n % 3 * 16) for n in order]
    level = dataset(
        np.array([whole[y : y + 16, x : x + 16] for y, x in corners]),
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        TotalPixelMatrixRows=30,
        TotalPixelMatrixColumns=40,
    )
    if order != range(6):
        places = [
            item(
                RowPositionInTotalImagePixelMatrix=y + 1,
                ColumnPositionInTotalImagePixelMatrix=x + 1,
            )
            for y, x in corners
        ]
        level.PerFrameFunctionalGroupsSequence = [
            item(PlanePositionSlideSequence=[p]) for p in places
        ]
    assert opened(level).searchable_frames() == [0]
    assert_twins(level, dataset(whole[:30, :40]))
    level.TotalPixelMatrixRows = level.TotalPixelMatrixColumns = 6000
    with pytest.raises(NotSearchable, match="tiles"):
        opened(level).searchable_frames()
