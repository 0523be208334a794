"""What is skipped, with which reason, and which frames of the rest are searched."""

import numpy as np
import pytest
from pydicom import uid

from cbir_core.pixels import NotSearchable, unsearchable_class
from tests.pixels.build import (
    assert_twins,
    dataset,
    item,
    opened,
    ramp,
    with_codestreams,
)

SLIDE = {"SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage}


@pytest.mark.parametrize(
    ("sop_class", "reason"),
    [
        (uid.ComprehensiveSRStorage, "reports"),
        (uid.XRayRadiationDoseSRStorage, "reports"),
        (uid.KeyObjectSelectionDocumentStorage, "key object"),
        (uid.EncapsulatedPDFStorage, "PDF"),
        (uid.GrayscaleSoftcopyPresentationStateStorage, "Presentation states"),
        (uid.RTStructureSetStorage, "Radiotherapy"),
        (uid.RTDoseStorage, "Radiotherapy"),
        (uid.SegmentationStorage, "Segmentations"),
        (uid.TwelveLeadECGWaveformStorage, "Waveforms"),
        (uid.MRSpectroscopyStorage, "spectroscopy"),
        (uid.RawDataStorage, "Raw data"),
    ],
)
def test_classes_that_are_skipped(sop_class, reason):
    with pytest.raises(NotSearchable, match=reason) as caught:
        opened(dataset(SOPClassUID=sop_class)).searchable_frames()
    assert str(caught.value) == unsearchable_class(sop_class)


def test_only_radiotherapy_and_raw_image_classes_are_refused():
    named = {n: v for n, v in vars(uid).items() if "ImageStorage" in n and "RT" not in n}
    raw = [
        value for name, value in named.items() if "ForProcessing" in name and "DICOS" not in name
    ]
    images = list(named.values())
    assert len(images) > 40
    assert [value for value in [*images, "", "1.2.3"] if unsearchable_class(value)] == raw


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "Localisers"),
        ({"Modality": "CT", "ScanOptions": "SCOUT MODE"}, "Localisers"),
        ({"Modality": "CT", "AcquisitionType": "CONSTANT_ANGLE"}, "Localisers"),
        ({"Modality": "CT", "SliceThickness": 530}, "Localisers"),
        ({"PresentationIntentType": "FOR PROCESSING"}, "for processing"),
        ({"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}, "for processing"),
        ({"Modality": "CT", "SeriesDescription": "Dose Report"}, "Dose screens"),
        ({"Modality": "CT", "SeriesDescription": "Patient Protocol"}, "Dose screens"),
        ({"ImageType": ["DERIVED", "SECONDARY", "DOSE_INFO"]}, "Dose screens"),
        ({"Modality": "DOC"}, "Documents"),
        ({"SOPClassUID": uid.SegmentationStorage}, "Segmentations"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "VOLUME"], **SLIDE}, "tiles"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL"], **SLIDE}, "label"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "OVERVIEW"], **SLIDE}, "label"),
        ({"ImageType": ["", "", "THUMBNAIL"], "SpecimenLabelInImage": "YES", **SLIDE}, "label"),
    ],
)
def test_pictures_that_are_skipped_can_still_be_shown(attributes, reason):
    source = dataset(ramp(), **attributes)
    with pytest.raises(NotSearchable, match=reason):
        opened(source).searchable_frames()
    assert_twins(source, dataset(ramp()))


@pytest.mark.parametrize(
    "attributes",
    [
        {"Modality": "CT", "SeriesDescription": "Low dose chest"},
        {"Modality": "CT", "SeriesDescription": "Low Dose Screening 1.25mm"},
        {"Modality": "CT", "SeriesDescription": "LUNG LOW-DOSE SCREEN"},
        {"Modality": "MR", "SeriesDescription": "AX T2 post scout"},
        {"Modality": "CT", "SeriesDescription": "Skeletal survey"},
        {"Modality": "CT", "ImageType": ["DERIVED", "SECONDARY", "MIP"], "SliceThickness": 300},
        {"Modality": "DX", "SeriesDescription": "Abdomen scout"},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        {"ImageType": ["DERIVED", "PRIMARY", "THUMBNAIL"], **SLIDE},
    ],
)
def test_near_misses_are_searched(attributes):
    assert opened(dataset(ramp(), **attributes)).searchable_frames() == [0]


@pytest.mark.parametrize("syntax", uid.MPEGTransferSyntaxes)
def test_video(syntax):
    image = opened(with_codestreams(dataset(ramp(), NumberOfFrames=900_000), syntax, [b"mpeg"]))
    with pytest.raises(NotSearchable, match="Video"):
        image.searchable_frames()
    with pytest.raises(NotSearchable, match="Video"):
        image.frame(0)


def test_a_private_object_without_pixels():
    image = opened(dataset(SOPClassUID="1.3.12.2.1107.5.9.1"))
    assert image.frame_count == 0
    with pytest.raises(NotSearchable, match="no pixel data"):
        image.searchable_frames()


@pytest.mark.parametrize(
    ("attributes", "count", "expected"),
    [
        ({"SOPClassUID": uid.EnhancedCTImageStorage}, 300, 300),
        ({"SOPClassUID": uid.EnhancedMRImageStorage}, 5000, 1024),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO"]}, 128, 128),
        ({"Modality": "MR", "PerFrameFunctionalGroupsSequence": [item()]}, 40, 40),
        ({"SOPClassUID": uid.UltrasoundMultiFrameImageStorage}, 200, 8),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, 70, 8),
        ({"SOPClassUID": uid.XRayAngiographicImageStorage}, 3, 3),
    ],
)
def test_frames_are_bounded_and_evenly_spread(attributes, count, expected):
    chosen = opened(dataset(np.zeros((count, 2, 2), np.uint8), **attributes)).searchable_frames()
    steps = np.diff(chosen)
    assert len(chosen) == expected
    assert steps.min() >= max(steps.max() - 1, 1)
    assert 0 <= chosen[0] <= steps.max()
    assert count - steps.max() <= chosen[-1] < count


@pytest.mark.parametrize("index", [-1, 2])
def test_a_frame_out_of_range(index):
    with pytest.raises(IndexError):
        opened(dataset(np.stack([ramp()] * 2))).frame(index)
