"""A finding that is read from an annotation lasts as long as the annotation and its image."""

import copy
import itertools

import numpy as np
import pytest

from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.indexing.queue import State
from orthanc_cbir.engine.records.findings import of_study, open_finding
from tests import annotations as build
from tests.annotations import graphic, in_patient, square
from tests.pixels.build import item

IMAGES = build.slices(3, SliceThickness=8)
"""They overlap, so that a position lies in more than one."""
IMAGE, OUTLINE = IMAGES[1], square(32, 64, 16)


def state(outline=OUTLINE, **tags):
    drawn = graphic("POLYLINE", outline), build.note("Cyst", 50, 64)
    return changed(build.presentation_state(IMAGES, *drawn, on=[IMAGE]), **tags)


def by_position(**tags):
    group = build.ohif_group(IMAGE, "RectangleROI", "POLYLINE", in_patient(OUTLINE, 1))
    return changed(build.ohif_report(IMAGE, group), **tags)


def changed(source, **tags):
    """A copy, since highdicom shares the patient's and the study's elements with the image."""
    source = copy.deepcopy(source)
    source.update(tags)
    return source


def findings(engine):
    engine.settle()
    engine.settle()
    assert not engine.generation.queued()
    source = engine.cases.findings
    return [finding for study in source.studies() for finding in source.of_study(study)]


@pytest.mark.parametrize("make", [state, by_position])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_it_is_found_whatever_came_first_and_in_whichever_study(engine, orthanc, make, order):
    sources, files = [IMAGES[0], IMAGE, make(StudyInstanceUID="1.9")], {}
    for place in order:
        files[place] = orthanc.store(sources[place])
        found = findings(engine)
        engine.restart()
    [finding] = found
    assert (finding.instance, finding.study) == (files[1].id, files[1].study)
    assert (finding.region, finding.size_mm) == ((0.25, 0.5, 0.125, 0.125), (32, 32))
    assert finding.source == files[2].id and engine.cases.findings.get(finding.id) == finding


def test_it_goes_and_returns_with_its_image_and_its_source(engine, orthanc):
    source, told = state(), []
    image, stored = orthanc.store(IMAGE), orthanc.store(source)
    [finding] = findings(engine)
    assert engine.generation.entry(stored.id).reason.endswith("Findings read from it: 1")
    engine.cases.finding_listeners.append(told.extend)
    for file in image, stored:
        orthanc.delete(file.id)
        assert findings(engine) == [] and told.pop() == image.study
        orthanc.store(file.dataset)
        assert findings(engine) == [finding] and told.pop() == image.study
    orthanc.store(state(square(0, 0, 16), **stored.tags("SOPInstanceUID SeriesInstanceUID")))
    assert [each.region.x for each in findings(engine)] == [0]
    orthanc.delete(stored.id)
    engine.restart()
    assert findings(engine) == []


def test_an_image_that_is_indexed_while_its_annotation_is_read_is_not_missed(engine, orthanc):
    stored = orthanc.store(state())
    engine.follow()
    engine.process()
    late = {stored.id: engine.outcomes.pop(stored.id)}
    orthanc.store(IMAGE)
    engine.settle()
    engine.generation.commit_results(late)
    assert len(findings(engine)) == 1


def test_something_is_pending_until_the_change_has_been_told(engine, orthanc):
    pending = []
    engine.cases.finding_listeners.append(
        lambda _: pending.append(engine.generation.counts()[State.PENDING])
    )
    orthanc.store(IMAGE)
    findings(engine)
    orthanc.store(state())
    assert findings(engine) and pending == [1]


@pytest.mark.parametrize("make", [state, by_position])
@pytest.mark.parametrize(
    ("of_image", "of_source"),
    [
        ({}, {"PatientID": "P2"}),
        ({"PatientID": ""}, {"PatientID": "", "StudyInstanceUID": "1.9"}),
        ({"IssuerOfPatientID": "A"}, {"IssuerOfPatientID": "B"}),
        ({"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19700101"}),
    ],
)
def test_it_never_marks_another_patients_image(engine, orthanc, make, of_image, of_source):
    orthanc.store(changed(IMAGE, **of_image))
    source = orthanc.store(make(**of_source))
    assert findings(engine) == []
    assert "not among this patient's" in engine.generation.entry(source.id).reason


def test_a_position_waits_for_the_series_that_its_annotation_names(engine, orthanc):
    region = build.hd.sr.ImageRegion3D("POLYGON", in_patient(OUTLINE, 1), IMAGE.FrameOfReferenceUID)
    orthanc.store(build.report([IMAGE], build.planar_group(region)))
    orthanc.store(changed(IMAGE, SeriesInstanceUID="1.8", SOPInstanceUID="1.8.1"))
    assert findings(engine) == []
    image = orthanc.store(IMAGE)
    assert [each.instance for each in findings(engine)] == [image.id]


def test_what_cannot_be_read_is_listed_and_holds_up_nothing(engine, orthanc):
    broken, outside = state(), state()
    outside.GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicData = [300.0, 9, 320, 9]
    broken.GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicType = "SPIRAL"
    files = list(map(orthanc.store, [broken, outside, state(), IMAGE]))
    assert [each.source for each in findings(engine)] == [files[2].id]
    entries = [engine.generation.entry(file.id) for file in files[:2]]
    assert [(entry.state, entry.reason) for entry in entries] == [
        (State.FAILED, "A Graphic Type (0070,0023) is missing or unknown"),
        (State.FAILED, "A mark lies outside its image"),
    ]


def test_it_is_hidden_from_whoever_may_not_read_its_source(engine, orthanc):
    image, source = orthanc.store(IMAGE), orthanc.store(state(StudyInstanceUID="1.9"))
    [finding] = findings(engine)
    assert open_finding(engine.access(), finding.id)[0].text == "Cyst"
    orthanc.forbidden.add(source.study)
    assert of_study(engine.access(), image.study) == []
    with pytest.raises(ApiError, match="no such finding"):
        open_finding(engine.access(), finding.id)


def test_its_words_are_found_after_a_crash_before_the_text_was_updated(engine, orthanc):
    image = orthanc.store(IMAGE)
    findings(engine)
    assert engine.texts.index.get(image.study).stamp
    orthanc.store(state(StudyInstanceUID="1.9"))
    engine.follow()
    engine.process()
    engine.commit()
    engine.restart()
    assert findings(engine) and engine.texts.index.matching("cyst")


def test_a_name_that_only_its_own_study_has_is_masked(engine, orthanc):
    source = state(StudyInstanceUID="1.9", PatientName="Quigley^Ann")
    source.GraphicAnnotationSequence[0].TextObjectSequence[0].UnformattedTextValue = "Quigley cyst"
    orthanc.store(IMAGE)
    orthanc.store(source)
    [finding] = findings(engine)
    assert "cyst" in finding.text and "Quigley" not in finding.text


def segmentation():
    masks = np.zeros((3, 128, 128), np.uint8)
    masks[1, 64:80, 32:48] = 1
    return build.segmentation(IMAGES, masks)


def test_one_lesion_has_the_words_of_the_sources_that_the_caller_may_read(engine, orthanc):
    image, _ = orthanc.store(IMAGE), orthanc.store(segmentation())
    other = orthanc.store(state(square(31, 63, 18), StudyInstanceUID="1.9"))
    [finding] = findings(engine)
    assert (finding.labels, finding.text) == (("Nodule",), "Cyst; Left lower")
    orthanc.forbidden.add(other.study)
    [(listed, _)] = of_study(engine.access(), image.study)
    assert listed.text == "Left lower" and open_finding(engine.access(), listed.id)[0] == listed
    assert engine.reader().findings(engine.archive.study(image.study)) == []


def test_a_report_gives_its_words_to_a_segment_while_that_is_stored(engine, orthanc):
    segments, report = segmentation(), by_position()
    cited = item(ReferencedSOPInstanceUID=segments.SOPInstanceUID, ReferencedSegmentNumber=1)
    report.ContentSequence[0].ContentSequence[0].ContentSequence = [
        build.content("IMAGE", None, ReferencedSOPSequence=[cited]),
        build.content("TEXT", ("121106", "DCM", "Comment"), TextValue="Carcinoid"),
    ]
    orthanc.store(IMAGE), orthanc.store(report)
    assert findings(engine) == []
    stored = orthanc.store(segments)
    assert [set(each.text.split("; ")) for each in findings(engine)] == [
        {"Carcinoid", "Left lower"}
    ]
    orthanc.delete(stored.id)
    assert findings(engine) == []


def test_a_report_on_two_readers_segmentations_of_one_lesion_adds_no_second(engine, orthanc):
    sources, report = [segmentation(), segmentation()], by_position()
    report.ContentSequence[0].ContentSequence[0].ContentSequence = [
        build.content("IMAGE", None, ReferencedSOPSequence=[cited])
        for each in sources
        for cited in [item(ReferencedSOPInstanceUID=each.SOPInstanceUID, ReferencedSegmentNumber=1)]
    ]
    for source in IMAGE, *sources, report:
        orthanc.store(source)
    assert [len(each.parts) for each in findings(engine)] == [3]


def test_an_id_still_opens_its_lesion_when_a_larger_mark_has_joined_it(engine, orthanc):
    orthanc.store(IMAGE), orthanc.store(segmentation())
    [before] = findings(engine)
    orthanc.store(state(square(31, 63, 18)))
    [joined] = findings(engine)
    assert open_finding(engine.access(), before.id)[0] == joined


@pytest.mark.parametrize("order", [1, -1])
def test_a_report_gives_none_while_its_successor_is_stored(engine, orthanc, order):
    old, new = by_position(), build.ohif_report(IMAGE)
    series = item(ReferencedSOPSequence=[item(ReferencedSOPInstanceUID=old.SOPInstanceUID)])
    new.PredecessorDocumentsSequence = [item(ReferencedSeriesSequence=[series])]
    orthanc.store(IMAGE)
    files = []
    for source in [old, new][::order]:
        files.append(orthanc.store(source))
        found = findings(engine)
    earlier, later = files[::order]
    assert found == [] and engine.generation.entry(earlier.id).reason.endswith("replaces it")
    orthanc.delete(later.id)
    assert len(findings(engine)) == 1


def test_a_structure_with_stale_references_is_placed_by_its_frame_of_reference(engine, orthanc):
    former = build.slices(3, FrameOfReferenceUID=IMAGE.FrameOfReferenceUID)
    image = orthanc.store(IMAGE)
    orthanc.store(build.structure_set(former, ("GTV", "GTV", [(1, OUTLINE)])))
    assert [each.instance for each in findings(engine)] == [image.id]


def test_a_segmentation_may_name_its_images_at_the_top_level_alone(engine, orthanc):
    source = segmentation()
    del source.ReferencedSeriesSequence
    del source.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence
    same = {name: IMAGE[name].value for name in ("FrameOfReferenceUID", "StudyInstanceUID")}
    files = list(map(orthanc.store, [*IMAGES, *build.slices(4, **same), source]))
    assert [each.instance for each in findings(engine)] == [files[1].id]


def test_an_annotation_without_a_finding_is_listed_with_its_reason(engine, orthanc):
    sources = {
        "not of a lesion": build.structure_set(IMAGES, ("Liver", "ORGAN", [(1, OUTLINE)])),
        "open curves": state([(30, 60), (50, 60), (35, 70)]),
        "too large": build.presentation_state([IMAGE], graphic("POLYLINE", square(5, 5, 110))),
        "no region": build.ohif_report(IMAGE),
    }
    files = {reason: orthanc.store(source) for reason, source in sources.items()}
    orthanc.store(IMAGE)
    assert findings(engine) == []
    assert all(reason in engine.generation.entry(f.id).reason for reason, f in files.items())
