"""Field types whose rules are enforced twice: by the API server in CEL, and offline in Python.

Each rule has both forms and one message, so `kubectl apply` and `stoker validate` reject the same
values with the same text.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler, WithJsonSchema
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticCustomError, core_schema

from stoker.api import names


@dataclass(frozen=True)
class Rule:
    """Use as `Annotated[T, Rule(...)]`."""

    cel: str
    predicate: Callable[[Any], bool]
    message: str

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self.check, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        result = handler(schema)
        rules = [*result.get("x-kubernetes-validations", []), self.validation]
        return {**result, "x-kubernetes-validations": rules}

    @property
    def validation(self) -> dict[str, str]:
        return {"rule": self.cel, "message": self.message}

    def check(self, value: Any) -> Any:
        if not self.predicate(value):
            raise PydanticCustomError("rule", "{message}", {"message": self.message})
        return value


def _is_full_match(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text) is not None


def _build_pattern_rule(pattern: str, message: str) -> Rule:
    return Rule(f"self.matches('^{pattern}$')", lambda text: _is_full_match(pattern, text), message)


def build_enum_rule(choices: list[str]) -> Rule:
    return Rule(f"self in {choices}", choices.__contains__, f"must be {' or '.join(choices)}")


# Go, which evaluates CEL, also opens paths such as Europe//Berlin. Python does not.
_TIME_ZONE = "[A-Z][-+_A-Za-z0-9]*(/[-+_A-Za-z0-9]+)*"


def _is_time_zone(name: str) -> bool:
    try:
        return _is_full_match(_TIME_ZONE, name) and bool(ZoneInfo(name))
    except KeyError, ValueError, OSError:
        return False


_LABEL_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = f"({_DNS_LABEL}([.]{_DNS_LABEL})*/)?{_LABEL_NAME}"
_PERCENTAGES = [f"{number}%" for number in range(1, 101)]
_MAX_INT32 = 2**31 - 1

DriverVersion = Annotated[
    str,
    Field(max_length=32),
    _build_pattern_rule(
        "[0-9]{3,4}([.][0-9]{1,3}){0,2}",
        'must be a driver version such as "580.95.05", or a branch such as "580"',
    ),
]

HostDirectory = Annotated[
    str,
    Field(max_length=255),
    _build_pattern_rule(
        "/[ -~]*", "must be an absolute path in plain ASCII, such as /opt/nvidia/lib"
    ),
]

PCIAddress = Annotated[
    str,
    Field(max_length=32),
    _build_pattern_rule(
        "[0-9a-f]{4,5}:[0-9a-f]{2}:[01][0-9a-f][.][0-7]",
        'must be a PCI address as `lspci -D` prints it, such as "0000:03:00.0"',
    ),
]

PassthroughResource = Annotated[
    str,
    Field(max_length=74),
    _build_pattern_rule(
        "nvidia[.]com/[A-Z0-9]([A-Za-z0-9_]*[A-Za-z0-9])?",
        "must be nvidia.com/ and a name of letters, digits and _ that begins with a capital or a "
        "digit, such as nvidia.com/TU104GL_Tesla_T4",
    ),
]

ImageReference = Annotated[
    str,
    Field(max_length=255),
    _build_pattern_rule(
        "[A-Za-z0-9][-A-Za-z0-9._/:@]*", "must be an image such as registry.example.com/name:tag"
    ),
]

LabelValue = Annotated[
    str,
    Field(max_length=63),
    _build_pattern_rule(
        f"({_LABEL_NAME})?",
        "must be a label value: letters, digits, - _ and ., with a letter or digit at each end",
    ),
]

LabelSelector = Annotated[
    dict[str, LabelValue],
    Field(max_length=16),
    Rule(
        f"self.all(key, size(key) <= 253 && key.matches('^{_LABEL_KEY}$'))",
        lambda labels: all(len(key) <= 253 and _is_full_match(_LABEL_KEY, key) for key in labels),
        "each key must be a label name such as node.kubernetes.io/instance-type",
    ),
]

LabelKey = Annotated[
    str,
    Field(max_length=253),
    _build_pattern_rule(_LABEL_KEY, "must be a label name such as app.kubernetes.io/name"),
]

ConfigMapKey = Annotated[
    str,
    Field(max_length=253),
    _build_pattern_rule(
        "[-._A-Za-z0-9]+", "must be a key of a ConfigMap, such as dcgm-metrics.csv"
    ),
]

TaintKey = Annotated[
    str,
    Field(max_length=253),
    _build_pattern_rule(_LABEL_KEY, "must be a taint key such as example.com/gpu-not-ready"),
    Rule(
        "!self.matches('^node[.]([a-z]+[.])?kubernetes[.]io/') "
        f"&& !(self in ['{names.DEGRADED_TAINT}', '{names.GPU_LOST_TAINT}'])",
        lambda key: (
            not re.match("node[.]([a-z]+[.])?kubernetes[.]io/", key)
            and key not in (names.DEGRADED_TAINT, names.GPU_LOST_TAINT)
        ),
        "must not be a taint that Kubernetes or Stoker already uses for something else",
    ),
]

ObjectName = Annotated[
    str,
    Field(max_length=253),
    _build_pattern_rule(
        "[a-z0-9][-a-z0-9.]*", "must be the name of an object in Stoker's namespace"
    ),
]

TemplateName = Annotated[
    str,
    Field(max_length=253),
    _build_pattern_rule(
        f"{_DNS_LABEL}([.]{_DNS_LABEL})*",
        "must be lower-case letters, digits, hyphens and dots, such as imex-channel-0",
    ),
]

PoolName = Annotated[
    str,
    Field(max_length=40),
    _build_pattern_rule(
        _DNS_LABEL, "must be lower-case letters, digits and hyphens, such as h100-west"
    ),
    Rule(
        f"self != '{names.DEFAULT_POOL}'",
        lambda name: name != names.DEFAULT_POOL,
        f"must not be {names.DEFAULT_POOL}, which is reserved for nodes that match no pool",
    ),
]

ImageRepository = Annotated[
    str,
    Field(max_length=200),
    _build_pattern_rule(
        "([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]([-a-z0-9._/]*[a-z0-9])?",
        "must be an image's name with no tag, such as registry.example.com/nvidia/driver",
    ),
]

ImageTemplate = Annotated[
    str,
    Field(max_length=255),
    _build_pattern_rule(
        "([-A-Za-z0-9._/:@]|[{](version|branch|os|kernel|arch)[}])+",
        "must be an image such as registry.example.com/driver:{version}-{os}; "
        "the other placeholders are {branch}, {kernel} and {arch}",
    ),
    _build_pattern_rule(
        ".*:[^/]+",
        "must be a whole image with a tag; for a mirror of NVIDIA's images, leave it out and give "
        "repository the whole name, such as nvcr.io/nvidia/driver",
    ),
]

ModuleParameter = Annotated[
    str,
    Field(max_length=200),
    _build_pattern_rule("[A-Za-z0-9_]+=[!-~]+", "must be NAME=VALUE with no space in it"),
]

ProxyURL = Annotated[
    str,
    Field(max_length=255),
    _build_pattern_rule(
        "[a-z0-9]+://[!-?A-~]+",
        "must be a URL such as http://proxy.example.com:3128; "
        "one with a password in it belongs in the Secret that secretEnv names",
    ),
]

PageURL = Annotated[
    str,
    Field(max_length=255),
    _build_pattern_rule(
        "[-A-Za-z0-9._~:/?=&%+@]+",
        "must be a URL such as https://git.example.com/stoker/docs/alerts.md, with no #",
    ),
]

ScrapeInterval = Annotated[
    str,
    Field(max_length=4),
    _build_pattern_rule(
        "(([1-9][0-9]?|1[01][0-9]|120)s|[12]m)", "must be a time from 1s to 120s, or 1m or 2m"
    ),
]

_SERIES_LABEL = "[A-Za-z][A-Za-z0-9_]{0,62}"

AlertLabels = Annotated[
    dict[str, LabelValue],
    Field(max_length=16),
    Rule(
        f"self.all(key, key.matches('^{_SERIES_LABEL}$') && key != 'severity')",
        lambda labels: all(
            _is_full_match(_SERIES_LABEL, key) and key != "severity" for key in labels
        ),
        "each key must be letters, digits and _, such as team, and not severity",
    ),
]

_RESERVED_VARIABLES = (
    "DRIVER_CONFIG_DIGEST|KERNEL_MODULE_TYPE|GPU_DIRECT_RDMA_ENABLED|USE_HOST_MOFED"
    "|OPEN_KERNEL_MODULES_ENABLED"
    "|NVIDIA_VISIBLE_DEVICES|NODE_NAME|NODE_IP|(?i:(https?|no)_proxy)"
)
_VARIABLE = "[A-Za-z_][A-Za-z0-9_]{0,99}"

Environment = Annotated[
    dict[str, Annotated[str, Field(max_length=1024)]],
    Field(max_length=16),
    Rule(
        f"self.all(key, key.matches('^{_VARIABLE}$'))",
        lambda env: all(_is_full_match(_VARIABLE, key) for key in env),
        "each key must be the name of an environment variable",
    ),
    Rule(
        f"!self.exists(key, key.matches('^({_RESERVED_VARIABLES})$'))",
        lambda env: not any(_is_full_match(_RESERVED_VARIABLES, key) for key in env),
        "must not contain a variable that Stoker sets: use moduleType, rdma or proxy",
    ),
]

TimeOfDay = Annotated[
    str,
    Field(max_length=5),
    _build_pattern_rule(
        "([01][0-9]|2[0-3]):[0-5][0-9]", 'must be a time from "00:00" to "23:59", in quotes'
    ),
]

TimeZone = Annotated[
    str,
    Field(max_length=64),
    Rule(
        f"self.matches('^{_TIME_ZONE}$') && self != 'Local' "
        "&& timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
        _is_time_zone,
        "must be a time zone such as Europe/Berlin",
    ),
]

GPUIdentifier = Annotated[
    str,
    Field(max_length=40),
    _build_pattern_rule("GPU-[-0-9a-f]{36}", "must be a GPU's UUID, as `nvidia-smi -L` prints it"),
]

GPUIndexes = Annotated[list[Annotated[int, Field(ge=0, le=63)]], Field(max_length=64)]

MIG_PROFILE = "[1-9]g[.][0-9]{1,4}gb([-+.][a-z.]{1,8})?"

InstanceCounts = Annotated[
    dict[str, Annotated[int, Field(ge=1, le=8)]],
    Field(max_length=8),
    Rule(
        f"self.all(key, key.matches('^{MIG_PROFILE}$'))",
        lambda counts: all(_is_full_match(MIG_PROFILE, key) for key in counts),
        "each key must be a MIG profile such as 1g.10gb",
    ),
]

Xid = Annotated[int, Field(ge=1, le=9999)]

CheckInterval = Annotated[
    int,
    Rule(
        "self == 0 || (self >= 5 && self <= 86400)",
        lambda seconds: seconds == 0 or 5 <= seconds <= 86400,
        "must be from 5 to 86400 seconds, or 0 for never",
    ),
]

Budget = Annotated[
    Any,
    WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 16}),
    Rule(
        # Older API servers overestimate the cost of a regex on this type, and reject it in a list.
        f"type(self) == int ? self >= 1 && self <= {_MAX_INT32} : self in {_PERCENTAGES}",
        lambda value: 1 <= value <= _MAX_INT32 if type(value) is int else value in _PERCENTAGES,
        'must be a number of nodes, at least 1, or a percentage from "1%" to "100%"',
    ),
]
