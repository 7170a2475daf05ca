"""Redacts secrets from objects and logs. Every pattern runs in linear time on any input."""

import re
from collections.abc import Collection, Iterator
from typing import Any

PLACEHOLDER = "[redacted]"

_KEYWORD = r"(?:token|passw(?:or)?d|passphrase|secret|credential|(?:api|access|private)[-_]?key)"
_SECRET_NAME = re.compile(rf"{_KEYWORD}|(?:^|_)(?:pass|pwd|key|auth)$", re.IGNORECASE)
_SECRET_KEY = re.compile(rf"{_KEYWORD}s?$", re.IGNORECASE)
_SECRET_FLAG = re.compile(rf"--?[\w-]{{0,64}}{_KEYWORD}s?", re.IGNORECASE)
_MIN_SECRET_LENGTH = 6

_ASSIGNMENT = r"""[\\"']{0,3}[ \t]{0,8}[=:][ \t]{0,8}"""
_VALUE = r"""(?:\\"[^"\n]*"?|"(?:\\.|[^"\\\n])*+"?|'[^'\n]*'?|[^\s"']+)"""
# Group 1 is kept, and the rest of the match is replaced.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)()-----BEGIN [A-Z ]{0,32}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,48}-----|\Z)",
        r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)",
        r"(://)[\w-]{20,1024}(?=@)",
        r"""(?i)(authorization[\\"']{0,3}[ \t]{0,8}[=:][ \t\[\\"']{0,8})[^\n"'\\]+""",
        r"(?i)(\bbearer[ \t]{1,8})[\w.~+/=-]{8,}",
        rf"(?i)((?:{_KEYWORD}[\w-]{{0,32}}|_(?:pass|pwd|key)|\bauth){_ASSIGNMENT}){_VALUE}",
        r"(\s(?:-u|--user)[ =][^\s:]{1,256}:)\S+",
        rf"(?i)((?<![\w-])--?[\w-]{{0,64}}{_KEYWORD}s?(?:[ \t]{{1,8}}|\\?\", ?))(?!-){_VALUE}",
        r"(?i)([?&][\w-]{0,16}(?:sig|signature|key)=)[^\s&\"']+",
        r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # A JSON web token.
        r"()\bK10[0-9a-f]{64}::\S+",  # A K3s or RKE2 join token.
        r"()(?<![\w.-])[a-z0-9]{6}\.(?=[a-z]{0,15}\d)[a-z0-9]{16}(?![\w.-])",  # A kubeadm token.
        r"()(?<![\w-])(?:nvapi-|hf_|gh[oprsu]_|github_pat_|glpat-|sk-|xox[abp]-)[\w-]{20,}",
        r"()\bA[KS]IA[A-Z0-9]{16}\b",
    )
]
# Annotations in which tools store a copy of the manifest, including env values.
_MANIFEST_COPY_KEY = re.compile(r"last-applied|last-handled|/original$|/applied$")


def redact_text(log: str, known_secrets: Collection[str] = ()) -> str:
    """Replace each of `known_secrets`, and each match of a secret pattern, in `log`."""
    for secret in sorted(known_secrets, key=len, reverse=True):
        log = log.replace(secret, PLACEHOLDER)
    for pattern in _PATTERNS:
        log = pattern.sub(rf"\1{PLACEHOLDER}", log)
    return log


def is_secret(name: str, value: str) -> bool:
    """Return whether an environment variable's name or value indicates a secret."""
    return bool(value) and (_SECRET_NAME.search(name) is not None or redact_text(value) != value)


def find_secrets(item: Any) -> set[str]:
    """Return the values of env variables with secret names, which a log may print unlabelled."""
    return {
        variable["value"]
        for variable in _iter_env_variables(item)
        if _SECRET_NAME.search(variable["name"]) and len(variable["value"]) >= _MIN_SECRET_LENGTH
    }


def redact_document(item: Any, known_secrets: Collection[str] = ()) -> Any:
    """Return a copy of the JSON value `item` with secrets replaced and managedFields removed."""
    if isinstance(item, str):
        return redact_text(item, known_secrets)
    if isinstance(item, list):
        follows_secret_flag = [
            False,
            *(
                isinstance(element, str) and bool(_SECRET_FLAG.fullmatch(element))
                for element in item
            ),
        ]
        return [
            PLACEHOLDER if is_hidden else redact_document(element, known_secrets)
            for element, is_hidden in zip(item, follows_secret_flag, strict=False)
        ]
    if isinstance(item, dict):
        return {
            key: _redact_field(key, value, known_secrets)
            for key, value in item.items()
            if key != "managedFields"
        }
    return item


def _redact_field(key: str, value: Any, known_secrets: Collection[str]) -> Any:
    if key in ("env", "httpHeaders") and isinstance(value, list):
        value = [
            entry | {"value": PLACEHOLDER} if _is_variable(entry) else entry for entry in value
        ]
    if key == "env" and isinstance(value, dict):  # spec.driver.env is a map.
        return dict.fromkeys(value, PLACEHOLDER)
    if isinstance(value, str) and (
        _SECRET_KEY.search(key) or _MANIFEST_COPY_KEY.search(key) or '"env"' in value
    ):
        return PLACEHOLDER
    return redact_document(value, known_secrets)


def _iter_env_variables(item: Any) -> Iterator[dict[str, str]]:
    if isinstance(item, dict):
        env = item.get("env")
        if isinstance(env, dict):
            env = [{"name": name, "value": value} for name, value in env.items()]
        if isinstance(env, list):
            yield from filter(_is_variable, env)
        item = list(item.values())
    if isinstance(item, list):
        for child in item:
            yield from _iter_env_variables(child)


def _is_variable(item: Any) -> bool:
    return isinstance(item, dict) and all(
        isinstance(item.get(key), str) for key in ("name", "value")
    )
