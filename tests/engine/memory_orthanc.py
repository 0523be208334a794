"""An Orthanc in memory, on which the engine's real `Archive` and `Caller` run.

To teach it a request, add a method under `@route`, and a line to `test_memory_orthanc.py`, which
holds it equal to a real Orthanc.
"""

import copy
import hashlib
import io
import itertools
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl

from pydicom import Dataset
from urllib3 import HTTPResponse

from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.settings import Settings
from tests.pixels.build import encode

KEYS = "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"
PATIENT_TAGS = "PatientID PatientName PatientBirthDate PatientSex"
STUDY_TAGS = "StudyInstanceUID AccessionNumber StudyDate StudyDescription"
SERIES_TAGS = (
    "SeriesInstanceUID Modality SeriesDescription BodyPartExamined ProtocolName SeriesNumber"
)
INSTANCE_TAGS = "SOPInstanceUID NumberOfFrames ImagePositionPatient ImageOrientationPatient"
ROUTES = []


def route(pattern):
    """The method gets the groups of the path and the arguments. A `LookupError` gives 404."""

    def register(method):
        ROUTES.append((re.compile(pattern), method))
        return method

    return register


def matches(tag, value, pattern):
    if tag == "StudyDate":
        first, last = pattern.split("-")
        return first <= value <= last
    return any(fnmatchcase(value, each) for each in pattern.split("\\"))


def simplified(dataset):
    return {
        e.keyword: list(map(simplified, e.value)) if e.VR == "SQ" else str(e.value) for e in dataset
    }


def nodes_of(node):
    nodes = Nodes(Settings())
    nodes.add(node)
    return nodes


def caller_of(node, user="radiologist", *, unfiltered_on=None):
    """`unfiltered_on` is an `Archive`, whose UIDs a caller without an access filter asks by."""
    described = {"User": user, "Node": [node.url, node.token], "Headers": {}, "Query": ""}
    if unfiltered_on:
        return Caller(unfiltered_on.nodes, json.dumps(described | {"Filtered": False}))
    return Caller(nodes_of(node), json.dumps(described))


@dataclass(frozen=True)
class File:
    dataset: Dataset
    content: bytes
    uuid: str
    patient: str
    study: str
    series: str
    id: str

    def tags(self, names):
        found = {name: self.dataset[name] for name in names.split() if name in self.dataset}
        return {
            n: "\\".join(map(str, e.value if e.VM > 1 else [e.value])) for n, e in found.items()
        }


class MemoryOrthanc(Node):
    def __init__(self):
        self.url, self.token, self._direct = "memory", "token", None
        self.files = {}
        self.labels = {}
        self.events = []
        """What the host would report: ("Stored" | "Deleted" | "DeletedStudies", identifier)."""
        self.forbidden = set()
        """Resources that only the token may read."""
        self.broken = set()
        """Requests, as "GET /path", that fail with status 500."""
        self.outage = 0
        """How many of the next requests find Orthanc down."""
        self.after_answer = lambda request: None
        """Runs when an answer is made, before the engine gets it."""
        self.held_locks = lambda: []
        """Names the engine's locks and transactions that are held. No request may find any."""
        self.find_limit, self.limit_ends_query = None, False
        """`LimitFindResults`, and whether it ends the whole query, as before 1.12.5."""
        self._studies, self._log, self._jobs, self._last_change = {}, [], [], 0
        self._serial = itertools.count(1)

    # What users do

    def store(self, dataset, **study_fields):
        keys = [str(dataset.get(key, "")) for key in KEYS]
        ids = [hashlib.sha1("|".join(keys[:n]).encode()).digest().hex("-", 4) for n in (1, 2, 3, 4)]
        file = File(dataset, encode(dataset), f"file-{next(self._serial)}", *ids)
        self._remove(file.id)
        self.files[file.id] = file
        self._note("NewInstance", file.id)
        if file.study not in self._studies:
            self._note("NewStudy", file.study)
        self._studies.setdefault(file.study, {}).update(study_fields, LastUpdate=file.uuid)
        self.events.append(("Stored", file.id))
        return file

    def delete(self, resource):
        for file in self.under(resource):
            self._remove(file.id)

    def modify(self, study, *, anonymise=False, **tags):
        """Copy a study under new UIDs, as `/modify` or `/anonymize` does. Returns the copy."""
        source = {"AnonymizedFrom" if anonymise else "ModifiedFrom": study}
        target = self._copy(study, {"StudyInstanceUID": self._new_uid()} | tags, source)
        self._jobs.append({"Type": "Study", "ID": target})
        return target

    def merge(self, target, source):
        self._copy(source, self.under(target)[0].tags(f"{PATIENT_TAGS} {STUDY_TAGS}"), {})
        self.delete(source)
        self._jobs.append({"TargetStudy": target})

    def split(self, series):
        """Move a series into a new study of the same patient. Returns that study."""
        target = self._copy(series, {"StudyInstanceUID": self._new_uid()}, {})
        self.delete(series)
        self._jobs.append({"TargetStudy": target})
        return target

    def clear_log(self):
        self._log.clear()

    def under(self, resource):
        return [f for f in self.files.values() if resource in (f.patient, f.study, f.series, f.id)]

    @property
    def studies(self):
        return list(self._studies)

    def _copy(self, study, tags, study_fields):
        series = {}
        for file in self.under(study):
            dataset = copy.deepcopy(file.dataset)
            dataset.update(tags)
            dataset.SeriesInstanceUID = series.setdefault(file.series, self._new_uid())
            dataset.SOPInstanceUID = self._new_uid()
            stored = self.store(dataset, **study_fields)
        return stored.study

    def _new_uid(self):
        return f"2.25.{next(self._serial)}"

    def _note(self, kind, resource):
        self._last_change += 1
        self._log.append({"Seq": self._last_change, "ChangeType": kind, "ID": resource})

    def _remove(self, instance):
        if file := self.files.pop(instance, None):
            self.events.append(("Deleted", instance))
            if not self.under(file.study):
                del self._studies[file.study]
                self.labels.pop(file.study, None)
                self.events.append(("DeletedStudies", file.study))
            self._log = [row for row in self._log if self.under(row["ID"])]

    # What the engine asks

    @contextmanager
    def request(self, method, path, body, headers):
        path, _, query = path.partition("?")
        request = f"{method} {path}"
        assert not self.held_locks(), f"{request} was sent under {self.held_locks()}"
        if self.outage:
            self.outage -= 1
            raise ArchiveDown("Orthanc cannot be reached")
        in_bulk = re.findall("[0-9a-f-]{44}", body or "")
        if by_uids := request == "POST /tools/find" and 'InstanceUID"' in body:
            in_bulk = [each["ID"] for each in self._find(body)]
        if self.broken & {request, *(f"GET /studies/{each}" for each in in_bulk)}:
            status, answer = 500, {}
        elif headers.get("authorization") != self.token and self.forbidden & set(path.split("/")):
            status, answer = 403, {}
        else:
            arguments = {"body": body} if body else dict(parse_qsl(query, keep_blank_values=True))
            status, answer = self._answer(request, arguments)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.after_answer(f"{request} by UIDs" if by_uids else request)
        yield HTTPResponse(io.BytesIO(content), status=status, preload_content=False)

    def _answer(self, request, arguments):
        for pattern, method in ROUTES:
            if match := pattern.fullmatch(request):
                try:
                    return 200, method(self, *match.groups(), **arguments)
                except LookupError:
                    return 404, {}
        raise AssertionError(f"The Orthanc in memory does not know {request}")

    def _children(self, resource, level):
        return list(dict.fromkeys(getattr(file, level) for file in self.under(resource)))

    @route("GET /cbir/engine/direct")
    def _direct_paths(self):
        return ".*"

    @route("GET /system")
    def _system(self):
        return {} if self.limit_ends_query else {"Capabilities": {"HasExtendedFind": True}}

    @route("GET /statistics")
    def _statistics(self):
        return {"CountInstances": len(self.files)}

    @route("GET /patients/([^/]+)")
    def _patient(self, patient):
        return {"ID": self.under(patient)[0].patient, "Studies": self._children(patient, "study")}

    @route("GET /studies")
    def _study_list(self, since, limit, expand=None):
        page = self.studies[int(since) :][: int(limit)]
        return page if expand is None else list(map(self._study, page))

    @route("GET /studies/([^/]+)")
    def _study(self, study):
        file = self.under(study)[0]
        return self._studies[study] | {
            "ID": study,
            "ParentPatient": file.patient,
            "Series": self._children(study, "series"),
            "PatientMainDicomTags": file.tags(PATIENT_TAGS),
            "MainDicomTags": file.tags(STUDY_TAGS),
            "Labels": sorted(self.labels.get(study, ())),
            "IsStable": True,
        }

    @route("GET /studies/([^/]+)/series")
    def _series_of_study(self, study):
        return list(map(self._series, self._study(study)["Series"]))

    @route("GET /studies/([^/]+)/instances")
    def _instances_of_study(self, study):
        return [self._instance(file.id) for file in self.under(study)]

    @route("GET /series/([^/]+)")
    def _series(self, series):
        file = self.under(series)[0]
        return {
            "ID": series,
            "ParentStudy": file.study,
            "Instances": self._children(series, "id"),
            "MainDicomTags": file.tags(SERIES_TAGS),
        }

    @route("GET /series/([^/]+)/instances")
    def _instances_of_series(self, series):
        return list(map(self._instance, self._series(series)["Instances"]))

    @route("GET /instances/([^/]+)/simplified-tags")
    def _simplified_tags(self, instance, **_):
        """Only those that the engine reads of an image or a key-object note."""
        if self.files[instance].dataset.Modality == "KO":
            return simplified(self.files[instance].dataset)
        return self.files[instance].tags(f"{SERIES_TAGS} ImageType FrameOfReferenceUID")

    @route("GET /instances/([^/]+)/metadata")
    def _metadata(self, instance, expand):
        return {"SopClassUid": self.files[instance].dataset.SOPClassUID}

    @route("GET /instances/([^/]+)")
    def _instance(self, instance):
        file = self.files[instance]
        return {
            "ID": instance,
            "ParentSeries": file.series,
            "FileUuid": file.uuid,
            "FileSize": len(file.content),
            "IndexInSeries": file.dataset.get("InstanceNumber"),
            "MainDicomTags": file.tags(INSTANCE_TAGS),
        }

    @route("GET /instances/([^/]+)/file")
    def _file(self, instance):
        return self.files[instance].content

    @route("GET /instances/([^/]+)/frames/0/raw")
    def _raw_frame(self, instance):
        """Of an uncompressed image with one frame."""
        return self.files[instance].dataset["PixelData"].value

    @route("GET /changes")
    def _changes(self, since=0, limit=0, last=None):
        rows = (
            self._log[-1:] if last is not None else [r for r in self._log if r["Seq"] > int(since)]
        )
        page = rows[: int(limit or 1)]
        last = page[-1]["Seq"] if page else self._last_change
        return {"Changes": page, "Done": page == rows, "Last": last}

    @route("GET /jobs")
    def _job_list(self, expand):
        return [{"Content": content} for content in self._jobs[-10:]]

    @route("GET /tools/labels")
    def _label_list(self):
        return sorted(set().union(*self.labels.values()))

    @route("POST /tools/bulk-content")
    def _bulk_content(self, body):
        reads = self._patient, self._study, self._series, self._instance
        return [
            reads[[file.patient, file.study, file.series, file.id].index(each)](each)
            for each in json.loads(body)["Resources"]
            for file in self.under(each)[:1]
        ]

    @route("POST /tools/lookup")
    def _lookup(self, body):
        levels = zip(
            KEYS[1:], ("Study", "Series", "Instance"), ("study", "series", "id"), strict=True
        )
        found = {
            getattr(file, field): level
            for key, level, field in levels
            for file in self.files.values()
            if file.dataset.get(key) == body
        }
        return [{"ID": resource, "Type": level} for resource, level in found.items()]

    @route("POST /tools/find")
    def _find(self, body):
        query = json.loads(body)
        stored = {
            "Study": map(self._study, self._studies),
            "Series": map(self._series, dict.fromkeys(f.series for f in self.files.values())),
            "Instance": map(self._instance, self.files),
        }

        def tags(resource):
            study = resource.get("ParentStudy")
            return (self._study(study)["MainDicomTags"] if study else {}) | resource[
                "MainDicomTags"
            ]

        found = [
            each
            for each in stored[query["Level"]]
            if set(query.get("Labels", ())) <= set(each.get("Labels", ()))
            and all(
                matches(tag, tags(each).get(tag, ""), pattern)
                for tag, pattern in query["Query"].items()
            )
        ]
        if self.limit_ends_query:
            found = found[: self.find_limit]
        page = found[query.get("Since", 0) :][: query["Limit"]][: self.find_limit]
        return page if query.get("Expand") else [study["ID"] for study in page]
