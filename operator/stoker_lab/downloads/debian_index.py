"""The current package index of a Debian suite.

Debian deletes superseded files from its pool, so packages are looked up here instead of by URL.
"""

import hashlib
import lzma
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from debian.deb822 import Deb822, Release
from debian.debian_support import Version

from stoker_lab.downloads.cache import get_cache_directory, lock_entry
from stoker_lab.downloads.http import NETWORK_ADVICE, download_file, read_text
from stoker_lab.errors import LabError
from stoker_lab.progress import ProgressCallback

DEFAULT_MIRROR = "https://deb.debian.org/debian"


@dataclass(frozen=True)
class Package:
    name: str
    version: Version
    url: str
    sha256: str
    dependencies: tuple[str, ...]


class PackageIndex:
    """Paragraphs are parsed on demand: a suite has about 70,000, and the lab needs a few dozen."""

    def __init__(self, title: str, mirror: str, text: str) -> None:
        self._title = title
        self._mirror = mirror
        self._paragraphs: dict[str, list[str]] = {}
        for paragraph in text.split("\n\n"):
            if match := re.match(r"\n*Package: (\S+)", paragraph):
                self._paragraphs.setdefault(match[1], []).append(paragraph)

    @classmethod
    def fetch(
        cls, suite: str, components: Iterable[str], architecture: str, report: ProgressCallback
    ) -> PackageIndex:
        mirror = (os.environ.get("STOKER_LAB_DEBIAN_MIRROR") or DEFAULT_MIRROR).rstrip("/")
        base = f"{mirror}/dists/{suite}"
        release = Release(read_text(f"{base}/InRelease"))
        checksums = {file["name"]: file["sha256"] for file in release.get("SHA256", [])}
        texts = []
        for component in components:
            name = f"{component}/binary-{architecture}/Packages.xz"
            if name not in checksums:
                raise LabError(f"{base}/InRelease does not list {name}. {NETWORK_ADVICE}")
            entry = f"indexes/debian/{suite}-{component}-{architecture}.xz"
            texts.append(_read_package_list(f"{base}/{name}", checksums[name], entry, report))
        return cls(f"Debian {suite} for {architecture}", mirror, "\n\n".join(texts))

    def find_package(self, spec: str) -> Package:
        """Return the newest package for `spec`: "name" or "name series" ("containerd 1.7")."""
        name, _, series = spec.partition(" ")
        packages = [
            self._parse_paragraph(paragraph) for paragraph in self._paragraphs.get(name, [])
        ]
        matching = [package for package in packages if _is_in_series(package.version, series)]
        if not matching:
            others = "".join(f", only {package.version}" for package in packages[-1:])
            raise LabError(
                f"{self._title} has no {spec}{others}. "
                "Upgrade Stoker, or set STOKER_LAB_DEBIAN_MIRROR to a snapshot that has it."
            )
        return max(matching, key=lambda package: package.version)

    def resolve_dependencies(self, specs: Iterable[str], without: Collection[str]) -> list[Package]:
        """Return the packages `specs` and their transitive dependencies, except `without`."""
        packages = [self.find_package(spec) for spec in specs]
        seen = {*without, *(package.name for package in packages)}
        for package in packages:
            for name in package.dependencies:
                if name not in seen:
                    seen.add(name)
                    packages.append(self.find_package(name))
        return packages

    def _parse_paragraph(self, paragraph: str) -> Package:
        fields = Deb822(paragraph)
        relations = f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}"
        return Package(
            name=fields["Package"],
            version=Version(fields["Version"]),
            url=f"{self._mirror}/{fields['Filename']}",
            sha256=fields["SHA256"],
            # Of alternatives, the first is Debian's default.
            dependencies=tuple(re.findall(r"(?:^|,)\s*([a-z0-9][a-z0-9+.-]*)", relations)),
        )


def _is_in_series(version: Version, series: str) -> bool:
    return not series or bool(
        re.match(rf"{re.escape(series)}(?!\d)", version.upstream_version or "")
    )


def _read_package_list(url: str, sha256: str, entry: str, report: ProgressCallback) -> str:
    path = get_cache_directory() / entry
    with lock_entry(entry):
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
            path.parent.mkdir(parents=True, exist_ok=True)
            download_file(url, path, sha256=sha256, report=report)
        compressed = path.read_bytes()
    return lzma.decompress(compressed).decode()
