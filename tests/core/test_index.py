import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_core.index import Damaged, Store
from cbir_core.index.table import DELETED
from tests.core.toy import METHOD, add, facts, open_index, random_features, remove


def assert_holds(index, expected):
    """Memory has the live rows, each with the code of its stored features."""
    found = {}
    for partition in index.partitions.values():
        columns = partition.table.columns
        live = columns["study"] != DELETED
        keys = columns["key"][live].tolist()
        features, held = index.features(keys)
        assert held.all()
        if keys:
            assert (partition.codec.encode(features)["code"] == columns["code"][live]).all()
        found |= dict(zip(keys, map(bytes, features), strict=True))
    assert found == expected
    assert len(index) == len(expected)


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.sampled_from(["add", "remove", "recode", "reopen"]), st.integers(0, 700)))
)
def test_memory_and_store_agree_after_any_changes(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("index")
    index, expected = open_index(folder), {}
    for number, (step, size) in enumerate(steps[:12]):
        random = np.random.default_rng(number)
        if step == "add":
            features = random_features(random, size)
            keys = add(index, f"study{number}", features, facts(["CT", "MR"][size % 2]))
            expected |= dict(zip(keys, map(bytes, features), strict=True))
        elif step == "remove":
            keys = random.permutation(list(expected))[:size].tolist()
            remove(index, keys)
            assert not index.features(keys)[1].any()
            expected = {key: expected[key] for key in expected.keys() - set(keys)}
        elif step == "recode":
            for name in index.partitions:
                index.recode(name, codec=METHOD.fit(random_features(random, 20)))
        else:
            index.store.close()
            index = open_index(folder)
        assert_holds(index, expected)
    index.store.close()


def test_changes_during_a_recoding_reach_the_new_codes(tmp_path):
    random = np.random.default_rng(0)
    index, features = open_index(tmp_path), random_features(random, 6000)
    expected = dict(zip(add(index, "first", features), map(bytes, features), strict=True))
    codec = METHOD.fit(features[:50])
    recoding = threading.Thread(target=index.recode, args=["CT"], kwargs={"codec": codec})
    recoding.start()
    while recoding.is_alive():
        remove(index, [key := int(random.choice(list(expected)))])
        del expected[key]
        row = random_features(random, 1)
        expected[add(index, "later", row)[0]] = bytes(row)
    assert index.partitions["CT"].codec is codec
    assert_holds(index, expected)
    index.store.close()
    assert_holds(open_index(tmp_path), expected)


def test_a_failed_write_changes_neither_store_nor_memory(tmp_path):
    index, features = open_index(tmp_path), random_features(np.random.default_rng(0), 3)
    keys = add(index, "study", features)

    def change(transaction):
        index.remove(transaction, keys)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.store.write(change)
    assert_holds(index, dict(zip(keys, map(bytes, features), strict=True)))


def test_the_store_grows_while_it_is_being_read(tmp_path):
    store, value, seen = Store(tmp_path, ["t"]), bytes(40 << 20), []
    writing = threading.Thread(
        target=lambda: [store.write(lambda t, k=k: t.put("t", bytes([k]), value)) for k in range(5)]
    )
    writing.start()
    while writing.is_alive() or not seen or seen[-1] < 5:
        with store.read() as transaction:
            seen.append(transaction.count("t"))
    assert seen == sorted(seen)
    store.verify()


def test_one_changed_byte_is_noticed(tmp_path):
    store = Store(tmp_path, ["t"])
    store.write(lambda transaction: transaction.put("t", b"key", b"precious value"))
    store.close()
    file = tmp_path / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"precious", b"previous"))
    store = Store(tmp_path, ["t"])
    with pytest.raises(Damaged):
        store.verify()
    assert store.damaged
