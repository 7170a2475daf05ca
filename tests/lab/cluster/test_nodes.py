import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker_lab.cluster.nodes import MAX_NODES, NodeSpec, check_nodes, parse_nodes
from stoker_lab.errors import InputError


def parse_arguments(*nodes, runtimes=(), layouts=()):
    return parse_nodes(nodes, bare=False, runtimes=runtimes, layouts=layouts)


def test_machine_path_may_contain_equals_sign():
    assert parse_arguments("a=/data/x=1.xml") == [NodeSpec("a", "/data/x=1.xml")]


def test_node_option_overrides_global_option_in_either_order():
    for runtimes in (["b=k3s", "containerd2"], ["containerd2", "b=k3s"]):
        nodes = parse_arguments("a=cpu", "b=cpu", runtimes=runtimes, layouts=["a=rhel"])
        assert [(n.runtime, n.layout) for n in nodes] == [
            ("containerd2", "rhel"),
            ("k3s", "ubuntu"),
        ]


@pytest.mark.parametrize("name", ["", "Spark", "a_b", "-a", "a-", "..", "a/b", "a\n", "a" * 64])
def test_invalid_node_name_is_rejected(name):
    with pytest.raises(InputError, match="is not a node name"):
        NodeSpec(name, "cpu")


@pytest.mark.parametrize(
    ("nodes", "runtimes", "message"),
    [
        (["gb10"], [], "'gb10' is not NODE=MACHINE"),
        (["a="], [], "'a=' is not NODE=MACHINE"),
        (["a=cpu"], ["docker"], "no runtime 'docker'.*containerd, k3s, containerd2"),
        (["a=cpu"], ["b=k3s"], "--runtime b=k3s names no node"),
        (["a=cpu", "a=t4"], [], "two nodes are named 'a'"),
        ([], [], "not 0"),
        ([f"n{i}=cpu" for i in range(MAX_NODES + 1)], [], f"1 to {MAX_NODES} nodes"),
    ],
)
def test_invalid_arguments_are_reported(nodes, runtimes, message):
    with pytest.raises(InputError, match=message):
        check_nodes(parse_arguments(*nodes, runtimes=runtimes))


@given(st.text("ab1-=:/. A\n"))
def test_arbitrary_argument_is_rejected_or_round_trips(text):
    try:
        (node,) = parse_arguments(text)
    except InputError:
        return
    assert f"{node.name}={node.machine}" == text
    assert not set(node.name) & set("=:/. A\n")


@pytest.mark.parametrize("option", [{"kubelet_root": "data"}, {"cdi_directories": ("/a", '/"b')}])
def test_relative_or_unsafe_directory_is_rejected(option):
    with pytest.raises(InputError, match="is not a directory for a node"):
        NodeSpec("odd", "gb10", **option)
