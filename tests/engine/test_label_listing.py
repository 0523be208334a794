"""Orthanc's labels are listed in full, whatever `LimitFindResults` says."""

import pytest

from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.labels import labels_by_study
from tests.engine.memory_orthanc import nodes_of
from tests.engine.stepped import image


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("limit", [None, 1, 4, 5, 6, 8])
def test_every_labelled_study_is_listed(orthanc, limit, is_old):
    studies = [orthanc.store(image(study=f"1.{n}")).study for n in range(8)]
    wanted = {study: {"dx-gout"} for study in studies[3:]} | {studies[0]: {"dx-cyst"}}
    orthanc.labels = {study: {"teaching", *wanted.get(study, ())} for study in studies}
    orthanc.find_limit, orthanc.limit_ends_query = limit, is_old
    requests = []
    orthanc.after_answer = requests.append
    listed = labels_by_study(Archive(nodes_of(orthanc)), lambda label: label.startswith("dx-"))
    assert listed == wanted
    may_be_cut_short = is_old and limit is not None and limit <= 5
    assert ("GET /studies" in requests) == may_be_cut_short
