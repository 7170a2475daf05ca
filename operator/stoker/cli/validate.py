"""stoker validate: check a policy as the API server would, and counters as the agent would."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stoker.api.base import API_VERSION, GROUP, VERSION, Model, Object
from stoker.api.errors import InvalidSpec
from stoker.api.parse import parse_domain, parse_spec
from stoker.api.policy import ClusterPolicySpec
from stoker.api.versions import API_VERSIONS
from stoker.cli import validate_counters as counters
from stoker.cli.common import yaml_loader
from stoker.cli.convert.nvidia.inputs import detect_format
from stoker.components.monitoring.counters_file import InvalidCountersError

_NAME_PATTERN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_TOP_LEVEL_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_STANDALONE_COUNTERS_NAME = "the counters file"
_NO_POLICY_ERROR = (
    f"it contains no policy; a policy has apiVersion: {API_VERSION} and kind: ClusterPolicy"
)
_NVIDIA_CONFIG_HINT = "it contains NVIDIA's settings; `stoker convert` converts them to a policy"
_NO_COUNTERS_SUFFIX = ". It is not a counters file or a ConfigMap with one either"


class ValidationReport(Model):
    file: str
    valid: bool
    policies: list[str]
    errors: list[str]
    warnings: list[str]
    counters: list[str]
    domains: list[str] | None = None

    def format_problems(self) -> Iterator[str]:
        yield from (f"{self.file}: {error}" for error in self.errors)
        yield from (f"{self.file}: warning: {warning}" for warning in self.warnings)

    def format_lines(self) -> Iterator[str]:
        yield from self.format_problems()
        if self.valid:
            yield from (f"{self.file}: ClusterPolicy {name} is valid" for name in self.policies)
            yield from (f"{self.file}: {name} is valid" for name in self.counters)
            yield from (
                f"{self.file}: ComputeDomain {name} is valid" for name in self.domains or ()
            )


def validate_file(path: Path | None) -> ValidationReport:
    """Validate the file at `path`, or standard input if `path` is None."""
    return _load_and_validate(path, requires_policy=False)[0]


def read_policies(path: Path | None) -> tuple[ValidationReport, list[Object]]:
    """Validate a file that must contain a policy, and return the report and the policies."""
    return _load_and_validate(path, requires_policy=True)


def _load_and_validate(
    path: Path | None, *, requires_policy: bool
) -> tuple[ValidationReport, list[Object]]:
    errors, warnings, policies, domains, objects = [], [], [], [], []
    counters_files: dict[str, Any] = {}
    try:
        data = yaml_loader.read_input(path)
        is_counters = not requires_policy and counters.is_counters_file(path, data)
        objects = [] if is_counters else yaml_loader.load_objects(data)
    except yaml_loader.ManifestError as problem:
        errors.append(str(problem))
    else:
        policies = [item for item in objects if is_policy_candidate(item)]
        config_map_files = list(filter(None, map(counters.extract_counters_files, objects)))
        counters_files = (
            {_STANDALONE_COUNTERS_NAME: data}
            if is_counters
            else {key: text for files in config_map_files for key, text in files.items()}
        )
        domains = [] if requires_policy else list(filter(_is_domain, objects))
        errors += [problem for domain in domains for problem in _validate_domain(domain)]
        if not policies and (requires_policy or not (counters_files or domains)):
            errors.append(_NO_POLICY_ERROR + _NO_COUNTERS_SUFFIX * (not requires_policy))
        elif other_count := len(objects) - len(policies) - len(config_map_files) - len(domains):
            warnings.append(f"{other_count} other object(s) were not checked")
    warnings += [_NVIDIA_CONFIG_HINT] * bool(errors and any(map(detect_format, objects)))
    if len(policies) > 1:
        warnings.append(f"it contains {len(policies)} policies, and only the oldest will be active")
    for policy in policies:
        prefix = f"ClusterPolicy {get_manifest_name(policy)}: " if len(policies) > 1 else ""
        errors += [prefix + problem for problem in validate_policy(policy)]
        if API_VERSIONS.get(str(policy.get("apiVersion")), VERSION) != VERSION:
            warnings.append(f"{prefix}{policy['apiVersion']} is deprecated; use `stoker convert`")
    for name, content in counters_files.items():
        prefix = "" if name == _STANDALONE_COUNTERS_NAME else f"{name}: "
        try:
            warnings += [prefix + warning for warning in counters.check_counters(content)]
        except InvalidCountersError as error:
            errors.append(f"{prefix}{error}")
    report = ValidationReport(
        file=str(path or "standard input"),
        valid=not errors,
        policies=[str(get_manifest_name(policy)) for policy in policies],
        errors=errors,
        warnings=warnings,
        counters=list(counters_files),
        domains=[str(get_manifest_name(domain)) for domain in domains] or None,
    )
    return report, policies


def parse_policy_spec(policy: Object) -> ClusterPolicySpec:
    version = API_VERSIONS.get(str(policy.get("apiVersion")), VERSION)
    return parse_spec({} if policy.get("spec") is None else policy["spec"], version)


def is_policy_candidate(document: Any) -> bool:
    """Return whether `document` is intended as a Stoker policy, even if it is malformed.

    Kyverno also has a ClusterPolicy kind, which is ignored.
    """
    if not isinstance(document, dict):
        return False
    group, kind = str(document.get("apiVersion")).partition("/")[0], document.get("kind")
    if group == GROUP:
        return kind not in ("GPUNode", "ComputeDomain", "ComputeDomainMember", "NVLinkClique")
    return kind == "ClusterPolicy" and group != "kyverno.io"


def _is_domain(document: Any) -> bool:
    return isinstance(document, dict) and document.get("kind") == "ComputeDomain"


def _validate_domain(domain: Object) -> Iterator[str]:
    problems = []
    if domain.get("apiVersion") != API_VERSION:
        problems.append(f"apiVersion: must be {API_VERSION}. Nothing else differs from NVIDIA's")
    try:
        parse_domain(domain.get("spec"))
    except InvalidSpec as error:
        problems += error.errors
    return (f"ComputeDomain {get_manifest_name(domain)}: {problem}" for problem in problems)


def get_manifest_name(manifest: Object) -> Any:
    metadata = manifest.get("metadata")
    return metadata.get("name") if isinstance(metadata, dict) else None


def validate_policy(policy: Object) -> Iterator[str]:
    if str(policy.get("apiVersion")).startswith("nvidia.com/"):
        yield f"apiVersion: this is NVIDIA's ClusterPolicy. Stoker's is {API_VERSION}"
        return
    if str(policy.get("apiVersion")) not in API_VERSIONS:
        yield f"apiVersion: must be {API_VERSION}"
    if policy.get("kind") != "ClusterPolicy":
        yield "kind: must be ClusterPolicy"
    name = get_manifest_name(policy)
    if not (isinstance(name, str) and len(name) <= 253 and _NAME_PATTERN.fullmatch(name)):
        yield "metadata.name: must be a name in lower case, such as default"
    for field in policy:
        if field not in _TOP_LEVEL_FIELDS:
            yield f"{field}: unknown field; settings go under spec"
    try:
        parse_policy_spec(policy)
    except InvalidSpec as error:
        yield from error.errors
