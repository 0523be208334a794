"""The Orthanc in memory tells the engine what a real one does."""

import io
from dataclasses import replace
from datetime import date

from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.directory import StudyDirectory
from orthanc_cbir.engine.orthanc.labels import labels_by_study
from orthanc_cbir.engine.orthanc.node import Node
from orthanc_cbir.engine.orthanc.resources import Series, Study
from orthanc_cbir.engine.settings import Settings
from tests.engine.memory_orthanc import caller_of, nodes_of
from tests.engine.stepped import image

ABSENT = "-".join(["00000000"] * 5)


class OpenNode(Node):
    """The shared Orthanc asks for no login, and tells its token only to its own engine."""

    def request_with_token(self, method, path, body):
        return self.request(method, path, body, {})


def timeless(study):
    return replace(study, stable_since=None, series=sorted(study.series))


class Observer:
    """Reads all that the engine would, with a name in place of what Orthanc makes up."""

    def __init__(self, node, directory):
        self.node, self.archive = node, Archive(nodes_of(node))
        StudyDirectory(directory, self.archive, bool)  # which keeps the UIDs
        self.cursor, self.versions = self.archive.last_change().last, set()
        self.earlier_jobs = set(self.archive.job_targets())

    def look(self):
        archive, caller, names, seen = self.archive, caller_of(self.node), {}, {}
        for study in archive.study_page(0, 100):
            assert study.id in archive.all_studies()
            assert caller.study(study.id).uid == archive.study(study.id).uid == study.uid
            all_series = {each.id: each for each in archive.series_of_study(study.id)}
            assert set(all_series) == set(study.series)
            bulk = archive.resources([study.id, ABSENT, *study.series])
            assert timeless(Study.of(bulk.pop(study.id))) == timeless(archive.study(study.id))
            assert {key: Series.of(each) for key, each in bulk.items()} == all_series
            names[study.id] = study.id
            seen[study.id] = (
                replace(study, series=len(study.series), stable_since=None),
                sorted(archive.studies_of_patient(study.patient)),
                sorted(archive.find("StudyInstanceUID", study.uid)),
                sorted(archive.find("AccessionNumber", study.accession_number)),
            )
            for instance in archive.instances_of_study(study.id):
                series = all_series[instance.series]
                unfiltered = caller_of(self.node, unfiltered_on=archive)
                unfiltered.expect([instance.id, ABSENT])
                assert unfiltered.instance(instance.id) == instance
                assert instance in unfiltered.members(series)
                assert caller.instance(instance.id) == archive.instance(instance.id) == instance
                assert archive.series(series.id) == series and instance.id in series.instances
                assert instance.id in archive.find("SOPInstanceUID", instance.uid)
                assert series.id in archive.find("SeriesInstanceUID", series.uid)
                assert instance in archive.instances_of_series(series.id)
                archive.download(instance.id, file := io.BytesIO())
                assert len(file.getvalue()) == instance.size
                name = names[instance.id] = f"{study.id}/{instance.number}"
                seen[name] = (
                    replace(series, id="", uid="", instances=len(series.instances)),
                    replace(instance, id="", uid="", series="", version="", size=0),
                    archive.raw_frame(instance.id),
                    archive.sop_class(instance.id),
                    archive.text_tags(instance.id).get("ImageType"),
                    instance.version in self.versions,
                )
                self.versions.add(instance.version)
        page = archive.changes(self.cursor, 500)
        changes, done = page.rows, page.done
        self.cursor = max([self.cursor, *(change.number for change in changes)])
        used = [change for change in changes if change.kind in ("NewInstance", "NewStudy")]
        return seen | {
            "changes": (sorted((c.kind, names[c.resource]) for c in used), done),
            "count": archive.instance_count(),
            "dated": sorted(archive.studies_between(date(2020, 1, 1), date(2020, 1, 31), 100)),
            "jobs": set(archive.job_targets()) - self.earlier_jobs,
            "labels": labels_by_study(archive, bool),
            "absent": [
                *(ask(ABSENT) for ask in (archive.study, archive.series, archive.instance)),
                *(ask(ABSENT) for ask in (archive.series_of_study, archive.instances_of_study)),
                *(archive.studies_of_patient(ABSENT), caller.study(ABSENT)),
            ],
        }


def test_it_answers_as_a_real_orthanc(pacs, orthanc, tmp_path):
    real = Observer(OpenNode(pacs.url, "", Settings()), tmp_path / "real.sqlite")
    memory = Observer(orthanc, tmp_path / "memory.sqlite")

    def compare():
        assert memory.look() == real.look()

    def store(dataset):
        file, answer = orthanc.store(dataset), pacs.store(dataset)
        levels = "ParentPatient", "ParentStudy", "ParentSeries", "ID"
        assert [file.patient, file.study, file.series, file.id] == [answer[n] for n in levels]
        compare()
        return file

    def delete(level, resource):
        orthanc.delete(resource)
        pacs.delete(f"/{level}/{resource}")
        compare()

    def copy(study, route, **tags):
        target = orthanc.modify(study, anonymise=route == "anonymize", **tags)
        answer = pacs.post(f"/studies/{study}/{route}", {"Replace": tags, "Force": True})
        assert answer["ID"] == target
        compare()
        return target

    tags = {"PatientName": "Doe^Jo", "AccessionNumber": "A1", "SeriesDescription": "axial"}
    tags |= {"ProtocolName": "chest", "StudyDate": "20200131", "ImageType": "ORIGINAL\\PRIMARY"}
    first = store(image("P1", "1.1", 1, ImagePositionPatient="1\\2\\3", **tags))
    second = store(image("P1", "1.1", 2, **tags))
    namesake, other = store(image("P2", "1.1", 3)), store(image("P1", "1.2", 4, **tags))
    if pacs.version != "1.10":
        for study in first.study, namesake.study:
            orthanc.labels[study] = {"dx-gout"}
            pacs.http.put(f"/studies/{study}/labels/dx-gout").raise_for_status()
    store(image("P1", "1.1", 2, pixels="overwritten", **tags))
    store(image("P2", "1.1", 3, pixels="the only one, overwritten"))
    delete("instances", second.id)

    orthanc.clear_log()
    pacs.delete("/changes")
    store(image("P3", "1.3", 5))
    orthanc.delete(orthanc.store(brief := image("P4", "1.4", 6)).id)
    pacs.delete(f"/instances/{pacs.store(brief)['ID']}")
    compare()

    modified = copy(other.study, "modify", StudyInstanceUID="1.5")
    copy(namesake.study, "anonymize", StudyInstanceUID="1.6", PatientID="X", PatientName="X")
    orthanc.merge(namesake.study, modified)
    pacs.post(f"/studies/{namesake.study}/merge", {"Resources": [modified], "KeepSource": False})
    compare()
    delete("studies", first.study)
    delete("patients", namesake.patient)
