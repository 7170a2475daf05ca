"""The order in which kopf's lists and events can reach the store."""

import pytest

from stoker.controller.kopf_operator.store import HandlerStore
from stoker.kube.resources import POLICIES


def make_object(name, version, value="1"):
    return {"metadata": {"name": name, "resourceVersion": str(version)}, "value": value}


def make_list(version, *items):
    return {"metadata": {"resourceVersion": str(version)}, "items": list(items)}


@pytest.fixture
def store():
    store = HandlerStore(POLICIES, lambda item: int(item["value"]), lambda *_: None)
    store.replace_objects(make_list(10, make_object("a", 5)))
    return store


def test_event_older_than_the_list_does_not_restore_a_deleted_object(store):
    store.replace_objects(make_list(20))
    store.handle_event("MODIFIED", make_object("a", 15))

    assert not store.values()


def test_late_deletion_does_not_remove_a_recreated_object(store):
    store.handle_event("ADDED", make_object("a", 12, "2"))
    store.handle_event("DELETED", make_object("a", 11))

    assert store.get("a") == 2


def test_late_write_response_does_not_restore_a_deleted_object(store):
    store.handle_event("DELETED", make_object("a", 12))
    store.record_write(make_object("a", 11))

    assert not store.values()


def test_invalid_object_does_not_block_the_others(store):
    store.replace_objects(make_list(20, make_object("bad", 11, "x"), make_object("b", 12)))

    assert dict(store.items()) == {"b": 1}
