"""`stoker convert` with NVIDIA's files in various formats, and with invalid files."""

import codecs
import copy
import json
import random
from collections import Counter

import pytest
import yaml

from stoker.api.parse import parse_spec
from stoker.cli.common.formatting import escape_control_characters
from tests.support.nvidia import (
    FLEET,
    INVALID_SAMPLE,
    ConvertOutput,
    dump_yaml,
    make_cluster_policy,
    make_config_map,
    make_env,
    make_sharing_config,
    run_stoker,
)

VALUES = "driver:\n  version: 580.10  # Not 580.1.\n"
STOKER_POLICY = "apiVersion: stoker.dev/v1alpha1\nkind: ClusterPolicy\nmetadata: {name: default}\n"
EDGE_CASE_VALUES = [
    None,
    "",
    0,
    -1,
    10**30,
    1.5,
    True,
    False,
    "x",
    "10%",
    "é\n",
    [],
    {},
    [None],
    {"a": 1},
]


def iter_paths(value, path=()):
    """Yield the path and value of `value` and of everything nested in it."""
    yield path, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_paths(child, (*path, key))


def assert_each_value_reported_once(documents, fields):
    """A ConfigMap file that was parsed is reported as its individual values."""
    by_source = {}
    for item in fields:
        assert item["detail"]
        by_source.setdefault(item["source"], []).append(tuple(item["path"]))
    for document, reported in zip(documents, by_source.values(), strict=True):
        expected = []
        for path, value in iter_paths(document):
            is_parsed = isinstance(value, str) and path not in reported
            inner = iter_paths(yaml.safe_load(value), path) if is_parsed else [(path, value)]
            expected += [
                leaf_path
                for leaf_path, item in inner
                if not (item and isinstance(item, dict | list))
            ]
        assert Counter(reported) == Counter(expected)


def mutate_documents(documents, rng):
    documents = copy.deepcopy(documents)
    for _ in range(rng.randint(1, 3)):
        document = rng.choice(documents)
        body = document.get("spec") or document.get("data") or document
        sections = [value for _, value in iter_paths(body) if value and isinstance(value, dict)]
        section = rng.choice(sections)
        key = rng.choice([*section, "novel"])
        if "version: v1" in str(section.get(key)) and isinstance(section[key], str):
            section[key] = yaml.safe_dump(mutate_documents([yaml.safe_load(section[key])], rng)[0])
        else:
            section[key] = copy.deepcopy(rng.choice(EDGE_CASE_VALUES))
    return documents


def test_mutated_input_is_rejected_or_fully_reported():
    outcomes = Counter()
    for seed in range(300):
        documents = mutate_documents(FLEET, random.Random(seed))

        result = run_stoker("convert", "-ojson", "-", data=json.dumps(documents))

        outcomes[result.exit_code] += 1
        if result.exit_code == 0:
            report = json.loads(result.stdout)
            parse_spec(report["policy"]["spec"])
            assert_each_value_reported_once(documents, report["fields"])
        else:
            assert result.stderr.startswith("standard input: "), seed
    assert outcomes.keys() == {0, 2}
    assert outcomes[0] > 100


def test_real_files_convert_without_unknown_fields(shared_data):
    files = sorted((shared_data / "nvidia-policies").iterdir())
    assert len(files) >= 10
    for file in files:
        result = run_stoker("convert", "-ojson", file)

        if file.name == INVALID_SAMPLE:
            assert (result.exit_code, "replicas: is 0" in result.stderr) == (2, True)
            continue
        report = json.loads(result.stdout)
        assert_each_value_reported_once([yaml.safe_load(file.read_text())], report["fields"])
        assert "does not know" not in result.stdout


def test_report_for_full_values_file_is_short(shared_data):
    result = run_stoker("convert", shared_data / "nvidia-policies/helm-values.yaml")

    assert len(result.stderr.splitlines()) < 100


@pytest.mark.parametrize(
    "data",
    [
        VALUES.encode(),
        codecs.BOM_UTF8 + VALUES.replace("\n", "\r\n").encode(),
        VALUES.encode("utf-16"),
        f"USER-SUPPLIED VALUES:\n{VALUES}",
        f"---\n# Nothing.\n---\n{VALUES}---\n",
        "gds: &pinned {version: 580.10}\ndriver: {<<: *pinned}",
        '{\n\t"driver": {"version": 580.10}\n}',
    ],
)
def test_version_keeps_its_source_text(data):
    result = run_stoker("convert", "-", data=data)

    assert '    version: "580.10"\n' in result.stdout


def test_files_lists_and_json_produce_same_policy(tmp_path):
    files = [tmp_path / f"{number}.yaml" for number in range(len(FLEET))]
    for file, document in zip(files, FLEET, strict=True):
        file.write_text(yaml.safe_dump(document))
    listed = {"apiVersion": "v1", "kind": "List", "items": FLEET}

    results = [
        run_stoker("convert", *reversed(files), files[0]),
        run_stoker("convert", "-", *files[1:], data=files[0].read_text()),
        *(run_stoker("convert", "-", data=dump(listed)) for dump in (yaml.safe_dump, json.dumps)),
    ]

    (printed,) = {result.stdout for result in results}
    assert yaml.safe_load(printed) == ConvertOutput(*FLEET).report["policy"]
    assert run_stoker("validate", "-", data=printed).exit_code == 0


def test_report_ends_with_unsupported_fields_and_totals():
    values = {"gds": {"enabled": True}, "\x1b[2J": 1, "gfd": {"image": "a", "version": "b"}}

    report = run_stoker("convert", "-", data=dump_yaml([values])).stderr

    *_, unsupported, totals = report.split("\n\n")
    assert unsupported.startswith("UNSUPPORTED:")
    assert "gds.enabled: Stoker has no" in unsupported
    assert escape_control_characters("\x1b[2J: Stoker does not know") in unsupported
    assert totals == "4 fields: 0 converted, 2 not needed, 0 for the chart, 2 unsupported.\n"


@pytest.mark.parametrize("output", ["text", "json"])
def test_output_contains_no_credential(output):
    variables = make_env(
        PRO_TOKEN="s3cr", HTTP_PROXY="http://me:s3cr@proxy", X=f"nvapi-s3cr{'a' * 20}"
    )
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"token": "s3cr"}}
    policy = make_cluster_policy(driver={"env": variables}, toolkit={"env": variables})

    result = run_stoker("convert", "-o", output, "-", data=dump_yaml([policy, secret]))

    assert result.exit_code == 0
    assert "driver.access.secretEnv" in result.output
    assert "s3cr" not in result.output


def test_in_place_rejects_nvidia_config(tmp_path):
    files = {tmp_path / "ours": STOKER_POLICY, tmp_path / "theirs": VALUES}
    for path, text in files.items():
        path.write_text(text)

    result = run_stoker("convert", "-i", *files)

    assert (result.exit_code, "never overwrites" in result.stderr) == (2, True)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


def test_stoker_manifest_keeps_nvidia_objects_in_same_file():
    nvidia_text = dump_yaml(["", make_config_map("c", {"x": make_sharing_config(2)})])

    result = run_stoker("convert", "-", data=STOKER_POLICY + nvidia_text)

    assert result.stdout == STOKER_POLICY.replace("v1alpha1", "v1") + nvidia_text


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ([], "Name a FILE"),
        (["-i", "--from-cluster"], "cannot rewrite a cluster"),
        (["--context", "a", "theirs"], "need --from-cluster"),
        (["ours", "theirs"], "ours is a Stoker manifest"),
        (["-ojson", "ours"], "keeps its own format"),
        (["theirs", "missing"], "missing: cannot read it"),
    ],
)
def test_conflicting_arguments_are_rejected(tmp_path, monkeypatch, arguments, expected_error):
    (tmp_path / "ours").write_text(STOKER_POLICY)
    (tmp_path / "theirs").write_text(VALUES)
    monkeypatch.chdir(tmp_path)

    result = run_stoker("convert", *arguments)

    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_error in result.stderr


def make_alias_bomb(levels):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(levels))
    return f"{VALUES}a0: &a0 x\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        (VALUES + "#" * 2**20, "larger than 1 MiB"),
        (f"driver: {'[' * 40}{']' * 40}", "more than 32 levels"),
        (make_alias_bomb(9), "more than 100,000 values"),
        (dump_yaml([make_alias_bomb(4)] * 500), "more than 100,000 values"),
        (dump_yaml([make_alias_bomb(4)] * 2), "more than 20,000 fields"),
        (
            dump_yaml([make_config_map("c", {"x": f"mps: 1\n{make_alias_bomb(9)}"})]),
            "more than 100,000 values",
        ),
        (dump_yaml([VALUES] * 1001), "more than 1,000 objects"),
    ],
    ids=lambda value: value[-20:],
)
def test_error_states_exceeded_limit(data, limit):
    result = run_stoker("convert", "-", data=data)

    assert (result.exit_code, limit in result.stderr) == (2, True)
