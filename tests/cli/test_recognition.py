"""`import`, `evaluate` and the decoder agree on what is DICOM."""

import io

import numpy as np
import pytest
from pydicom import dcmread

from cbir_core.evaluation.labels import read_labelled_folder
from cbir_core.pixels import Unreadable, open_image
from orthanc_cbir.cli.images.pictures import picture_to_dataset
from orthanc_cbir.cli.images.sources import as_file, find_sources

PIXELS = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)
WHOLE = as_file(picture_to_dataset(PIXELS, collection="set", name="one")).read()
DATA_SET = WHOLE[144 + int.from_bytes(WHOLE[140:144], "little") :]
COMMAND_FIELD = b"\0\0\0\1\2\0\0\0\1\0"


def saved(folder, name, content):
    (folder / "class").mkdir(exist_ok=True)
    (path := folder / "class" / name).write_bytes(content)
    return path


@pytest.mark.parametrize("name", ["image", "image.dcm", "image.jpg"])
@pytest.mark.parametrize(
    "content",
    [
        WHOLE,
        WHOLE[128:],
        WHOLE[132:],
        DATA_SET,
        WHOLE[132:].replace(DATA_SET, COMMAND_FIELD + DATA_SET),
    ],
    ids=["whole", "no preamble", "no prefix", "no file meta", "command set"],
)
def test_all_three_take_dicom_however_it_is_saved(tmp_path, name, content):
    path = saved(tmp_path, name, content)
    assert open_image(io.BytesIO(content)).header is not None
    assert [image.path for image in read_labelled_folder(tmp_path)] == [path]
    [source] = find_sources(tmp_path).sources
    with source.open() as file:
        assert np.array_equal(dcmread(file).pixel_array, PIXELS)


@pytest.mark.parametrize(
    "content", [b"", b"Notes", b"\0\0\1\0\1\0" + bytes(range(200)), b"\0\0\0\x18ftypmp42" * 40]
)
def test_all_three_pass_over_other_files(tmp_path, content):
    image = saved(tmp_path, "image", WHOLE)
    saved(tmp_path, "other", content)
    with pytest.raises(Unreadable):
        open_image(io.BytesIO(content))
    assert [each.path for each in read_labelled_folder(tmp_path)] == [image]
    found = find_sources(tmp_path)
    assert ([s.path for s in found.sources], len(found.passed_over), found.failures) == (
        [image],
        1,
        [],
    )
