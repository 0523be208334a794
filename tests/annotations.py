"""Slices, and annotations of them as highdicom, OHIF and planning systems write them."""

import highdicom as hd
import numpy as np
from pydicom import uid
from pydicom.sr.codedict import codes

from tests.pixels.build import dataset, item

SIDE, SPACING, STEP = 128, 2.0, 3.0
ORIGIN = np.array([-100.0, -120.0, 50.0])
NODULE = codes.SCT.Nodule
ABNORMAL, ANATOMY = codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.AnatomicalStructure
_DEVICE = {"manufacturer_model_name": "m", "software_versions": "1", "device_serial_number": "1"}


def slices(count=5, pictures=None, **tags):
    shared = {
        **dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"], ""),
        **dict.fromkeys(["StudyDate", "StudyTime", "ReferringPhysicianName"], ""),
        **{f"{name}UID": uid.generate_uid() for name in ("StudyInstance", "SeriesInstance")},
        "FrameOfReferenceUID": uid.generate_uid(),
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "PatientID": "P1",
        "PatientName": "Secret^Name",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [SPACING, SPACING],
        "SliceThickness": STEP,
    }
    noise = np.random.default_rng(0).integers(0, 255, (count, SIDE, SIDE), np.uint8)
    return [
        dataset(
            pixels,
            SOPInstanceUID=uid.generate_uid(),
            InstanceNumber=number + 1,
            ImagePositionPatient=in_patient([(0.5, 0.5)], number)[0].tolist(),
            **shared | tags,
        )
        for number, pixels in enumerate(noise if pictures is None else pictures)
    ]


def in_patient(points, number):
    flat = (np.array(points, float) - 0.5) * SPACING
    return ORIGIN + np.column_stack([flat, np.full(len(flat), number * STEP)])


def square(left, top, side):
    right, bottom = left + side, top + side
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]


def _identity():
    uids = {name: uid.generate_uid() for name in ("series_instance_uid", "sop_instance_uid")}
    return {**uids, "series_number": 9, "instance_number": 1, "manufacturer": "m"}


def graphic(kind, points, units="PIXEL", **options):
    return hd.pr.GraphicObject(kind, np.array(points, float), units, **options)


def note(text, x, y):
    return hd.pr.TextObject(text, "PIXEL", anchor_point=(x, y))


def presentation_state(images, *drawn, on=None):
    layer = hd.pr.GraphicLayer("DRAWN", 1)
    graphics = [each for each in drawn if isinstance(each, hd.pr.GraphicObject)]
    texts = [each for each in drawn if isinstance(each, hd.pr.TextObject)]
    annotation = hd.pr.GraphicAnnotation(
        on or images[:1], layer, graphic_objects=graphics or None, text_objects=texts or None
    )
    return hd.pr.GrayscaleSoftcopyPresentationState(
        images,
        content_label="MARKS",
        graphic_annotations=[annotation],
        graphic_layers=[layer],
        **_identity() | _DEVICE,
    )


def region(kind, points, image):
    source = hd.sr.SourceImageForRegion.from_source_image(image)
    return hd.sr.ImageRegion(kind, np.array(points, float), source)


def planar_group(region, finding=NODULE, name="Finding 1", **options):
    tracking = hd.sr.TrackingIdentifier(uid.generate_uid(), name)
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking, referenced_region=region, finding_type=finding, **options
    )


def report(images, *groups):
    observer = hd.sr.PersonObserverIdentifyingAttributes("Reader^Rita")
    context = hd.sr.ObservationContext(hd.sr.ObserverContext(codes.DCM.Person, observer))
    content = hd.sr.MeasurementReport(context, codes.LN.CTUnspecifiedBodyRegion, groups)
    return hd.sr.Comprehensive3DSR(images, content, **_identity())


def code(value, scheme, meaning):
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def content(kind, name, relation="CONTAINS", **attributes):
    named = {"ConceptNameCodeSequence": code(*name)} if name else {}
    return item(RelationshipType=relation, ValueType=kind, **named, **attributes)


def ohif_group(image, tool, kind, *shapes, measured="Length", label=None):
    """As dcmjs does: the coordinates lie under a number, and have no name."""
    tracking = "112039", "DCM", "Tracking Identifier"
    text = f"Cornerstone3DTools@^0.1.0:{tool}"
    children = [content("TEXT", tracking, "HAS OBS CONTEXT", TextValue=text)]
    if label:
        typed = code("CORNERSTONEFREETEXT", "CORNERSTONEJS", label)
        site = "363698007", "SCT", "Finding Site"
        children.append(content("CODE", site, ConceptCodeSequence=typed))
    for points in map(np.array, shapes):
        shown = [item(ReferencedSOPInstanceUID=image.SOPInstanceUID, ReferencedFrameNumber=1)]
        source = content("IMAGE", None, "SELECTED FROM", ReferencedSOPSequence=shown)
        value_type, place = "SCOORD", {"ContentSequence": [source]}
        if points.shape[1] == 3:
            value_type = "SCOORD3D"
            place = {"ReferencedFrameOfReferenceUID": image.FrameOfReferenceUID}
        drawn = {"GraphicType": kind, "GraphicData": points.astype(float).ravel().tolist()}
        coordinates = content(value_type, None, "INFERRED FROM", **drawn, **place)
        children.append(content("NUM", ("1", "SCT", measured), ContentSequence=[coordinates]))
    return content("CONTAINER", ("125007", "DCM", "Measurement Group"), ContentSequence=children)


def _beside(image, sop_class, modality, **attributes):
    return dataset(
        SOPClassUID=sop_class,
        Modality=modality,
        PatientID=image.PatientID,
        StudyInstanceUID=image.StudyInstanceUID,
        SeriesInstanceUID=uid.generate_uid(),
        SOPInstanceUID=uid.generate_uid(),
        **attributes,
    )


def ohif_report(image, *groups):
    measurements = "126010", "DCM", "Imaging Measurements"
    children = [content("CONTAINER", measurements, ContentSequence=list(groups))]
    return _beside(
        image, uid.Comprehensive3DSRStorage, "SR", ValueType="CONTAINER", ContentSequence=children
    )


def segmentation(images, masks, *segments, kind="BINARY"):
    """Each segment is a name, a category and a type."""
    described = [
        hd.seg.SegmentDescription(number, *segment, "MANUAL")
        for number, segment in enumerate(segments or [("Left lower", ABNORMAL, NODULE)], 1)
    ]
    return hd.seg.Segmentation(images, masks, kind, described, **_identity() | _DEVICE)


def structure_set(images, *structures, names_images=True):
    """Each structure is a name, an interpreted type, and pairs of a slice and its outline."""

    def contour(number, outline):
        shown = [item(ReferencedSOPInstanceUID=images[number].SOPInstanceUID)]
        return item(
            ContourGeometricType="CLOSED_PLANAR",
            ContourData=in_patient(outline[:-1], number).ravel().tolist(),
            **{"ContourImageSequence": shown} if names_images else {},
        )

    space, numbered = images[0].FrameOfReferenceUID, list(enumerate(structures, 1))
    return _beside(
        images[0],
        uid.RTStructureSetStorage,
        "RTSTRUCT",
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=space)
            for n, (name, _, _) in numbered
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=kind) for n, (_, kind, _) in numbered
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[contour(*each) for each in outlines])
            for n, (_, _, outlines) in numbered
        ],
    )
