"""Without an access filter, Orthanc is asked by UIDs and in batches. Under one, nothing changes."""

import re
from functools import partial

import pytest

from cbir_core.search import Example, Query, search
from orthanc_cbir.engine.orthanc.node import ArchiveDown
from orthanc_cbir.engine.search.exclusions import QueryExclusions
from orthanc_cbir.engine.search.freshness import Freshness
from orthanc_cbir.engine.search.hit_filter import HitFilter
from orthanc_cbir.engine.search.request import Search
from tests.engine.memory_orthanc import caller_of
from tests.engine.stepped import features_of, image

FIND = "POST /tools/find by UIDs"


def stored(engine, *images):
    """Returns the files, and the list of the requests that follow."""
    files, requests = list(map(engine.orthanc.store, images)), []
    engine.settle()
    assert engine.orthanc.finds_by_uid != engine.orthanc.limit_ends_query
    engine.orthanc.after_answer = requests.append
    return files, requests


def patients(count):
    return [image(f"P{n}", f"1.{n}") for n in range(count)]


def unfiltered(engine):
    return caller_of(engine.orthanc, unfiltered_on=engine.archive)


def found(engine, caller, like):
    index = engine.generation.index
    hit_filter = HitFilter(
        *(Search([]), caller, Freshness(engine.generation, id, engine.cases.findings, None)),
        *(QueryExclusions(engine.archive, index, [], bool), engine.cases.reader(caller), 3600),
    )
    result = search(index, Query(like), 20, hit_filter=hit_filter, look_ahead=hit_filter.look_ahead)
    return [hit_filter.authorised(hit).instance for hit in result.hits]


@pytest.mark.parametrize("like", [[Example(features_of([b"any"]), ["CT"])], []])
@pytest.mark.parametrize("is_old", [False, True])
def test_twenty_hits_take_three_requests_and_sixty_under_a_filter(engine, orthanc, like, is_old):
    orthanc.limit_ends_query = is_old
    _, requests = stored(engine, *patients(25))
    hits = found(engine, unfiltered(engine), like)
    assert len(hits) == 20 and requests == ["POST /tools/bulk-content" if is_old else FIND] * 3
    requests.clear()
    assert found(engine, caller_of(orthanc), like) == hits
    assert len(requests) == 60
    assert all(re.fullmatch("GET /(studies|series|instances)/[^/]+", each) for each in requests)


def test_tasks_that_each_ask_for_an_instance_share_their_requests(engine, orthanc):
    files, requests = stored(engine, *patients(5))
    orthanc.forbidden = {files[0].id}
    caller = caller_of(orthanc)
    assert not caller.together([partial(caller.instance, each.id) for each in files])[0]
    orthanc.forbidden, caller = set(), unfiltered(engine)
    requests.clear()
    given = caller.together([partial(caller.instance, each.id) for each in files])
    assert [each.id for each in given] == [each.id for each in files] and requests == [FIND] * 3


def test_a_limit_on_finds_loses_nothing(engine, orthanc):
    files, requests = stored(engine, *patients(5))
    orthanc.find_limit, caller = 2, unfiltered(engine)
    caller.expect(each.id for each in files)
    assert all(caller.instance(each.id) for each in files) and set(requests) == {FIND}


@pytest.mark.parametrize("uid", ["1.1", "1.*", "1.?"])
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_shared_and_odd_uids_give_the_study_that_was_asked_for(engine, uid):
    files, _ = stored(engine, *(image(f"P{n}", uid) for n in range(4)))
    for file in files:
        assert unfiltered(engine).study(file.study).patient_id == file.dataset.PatientID


def test_what_is_gone_overwritten_or_of_another_level_is_told(engine, orthanc):
    (gone, changed), _ = stored(engine, *patients(2))
    orthanc.delete(gone.id)
    new = orthanc.store(image("P1", "1.1", pixels="overwritten"))
    (caller := unfiltered(engine)).expect([gone.id, changed.id])
    assert caller.instance(gone.id) is None and caller.instance(changed.id).version == new.uuid
    assert caller.instance(changed.series) is None


def test_a_check_that_fails_is_an_error(engine, orthanc):
    [file], _ = stored(engine, image())
    orthanc.broken = {"POST /tools/find"}
    assert unfiltered(engine).instance(file.id)
    orthanc.broken.add(f"GET /instances/{file.id}")
    with pytest.raises(ArchiveDown):
        unfiltered(engine).instance(file.id)


def test_a_series_is_listed_at_once_unless_a_filter_may_forbid_a_slice(engine, orthanc):
    files, requests = stored(engine, *(image(number=n) for n in range(5)))
    caller = unfiltered(engine)
    series = caller.series(files[0].series)
    assert len(caller.members(series)) == 5
    assert requests == [FIND, FIND, f"GET /series/{series.id}/instances"]
    orthanc.forbidden = {files[0].id}
    assert {each.id for each in caller_of(orthanc).members(series)} == {f.id for f in files[1:]}


@pytest.mark.parametrize("while_down", [False, True])
def test_no_uid_outlasts_its_study(engine, orthanc, while_down):
    files, _ = stored(engine, *patients(2))
    orthanc.delete(files[0].study)
    if while_down:
        engine.restart()
    engine.settle()
    kept = {uid for (uid,) in engine.archive.nodes.uids.database.query("SELECT uid FROM uids")}
    assert kept == {files[1].dataset.get(f"{n}InstanceUID") for n in ("Study", "Series", "SOP")}


@pytest.mark.parametrize("find_limit", [None, 2])
def test_series_that_were_never_read_are_found_by_their_studies(engine, orthanc, find_limit):
    files, requests = stored(engine, *patients(5), image("namesake", "1.1"))
    orthanc.find_limit = find_limit
    engine.archive.nodes.uids.forget(each.series for each in files)
    (studies := engine.cases.directory.view()).fetch([f.study for f in files[:5]], with_series=True)
    assert all([s.id for s in studies.series(f.study)] == [f.series] for f in files[:5])
    assert set(requests) == {FIND} and (find_limit or len(requests) == 2)
