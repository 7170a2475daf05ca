#!/usr/bin/env bash
# The steps of a release. .github/workflows/release.yaml runs them.
set -euo pipefail

usage() {
  cat <<'EOF'
Usage: deploy/release.sh STEP TAG [ARGUMENT]...

TAG is vX.Y.Z. Every step first checks that it is the package's and the chart's version, and that
the image has the Python in .python-version.

  check TAG                         Do only that.
  image TAG REPOSITORY              Build and push REPOSITORY:X.Y.Z, and print its digest.
  chart TAG REPOSITORY DIGEST [HELM_PUSH_ARGUMENT]...
                                    Push the chart for that image to oci://REPOSITORY/charts.
  manifests TAG REPOSITORY DIGEST   Print that chart as plain manifests.
  attach TAG FILE                   Add FILE to the tag's GitHub release, which is created if absent.

REPOSITORY is a registry and a path, such as ghcr.io/example/stoker. Log in to it first.
EOF
}

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
readonly ROOT CHART=$ROOT/deploy/helm/stoker

fail() {
  printf 'release.sh: %s\n' "$*" >&2
  exit 1
}

fail_usage() {
  printf 'release.sh: %s See --help.\n' "$*" >&2
  exit 2
}

expect_version() {
  local file=$1 key=$2 found
  found=$(sed -En "s/^$key *[:=] *\"?([^\" ]*).*/\1/p" "$ROOT/$file")
  [[ $found == "$version" ]] || fail "the tag is $tag, but $key in $file is ${found:-missing}."
}

check() {
  expect_version operator/stoker/__init__.py __version__
  expect_version deploy/helm/stoker/Chart.yaml version
  expect_version deploy/helm/stoker/Chart.yaml appVersion
  local python
  python=$(<"$ROOT/.python-version")
  grep -q "^ARG BASE_IMAGE=.*/python:$python-" "$ROOT/Dockerfile" ||
    fail "BASE_IMAGE in the Dockerfile is not Python $python, which .python-version requires."
}

read_repository() {
  # GitHub allows uppercase letters in names, and registries do not.
  repository=${1,,}
  [[ $repository =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+$ ]] ||
    fail_usage "'$1' is not a registry and a path."
}

push_image() {
  local labels=(--label "org.opencontainers.image.version=$version")
  # GitHub uses this label to link the image to its repository.
  [[ $repository != ghcr.io/* ]] ||
    labels+=(--label "org.opencontainers.image.source=https://github.com/${repository#*/}")
  docker buildx build --platform linux/amd64,linux/arm64 --tag "$repository:$version" \
    "${labels[@]}" --metadata-file "$work/image.json" --push "$ROOT" >&2
  grep -oP '"containerimage\.digest": *"\Ksha256:[0-9a-f]{64}' "$work/image.json" ||
    fail 'docker reported no digest for the image.'
}

package_chart() {
  local digest=$1 values=$work/stoker/values.yaml
  [[ $digest =~ ^sha256:[0-9a-f]{64}$ ]] || fail_usage "'$digest' is not a sha256 digest."
  cp -RL "$CHART" "$work/stoker"
  # sed, because a YAML tool would drop the comments that `helm show values` prints.
  sed -i "/^image:/,/^[a-z]/ {
    s|^  repository: .*|  repository: $repository|
    s|^  digest: .*|  digest: $digest|
  }" "$values"
  [[ $(grep -cFx -e "  repository: $repository" -e "  digest: $digest" "$values") == 2 ]] ||
    fail "image.repository and image.digest were not found in the chart's values.yaml."
  helm package "$work/stoker" --destination "$work" >&2
}

attach() {
  if gh release view "$tag" >/dev/null 2>&1; then
    gh release upload "$tag" "$1" --clobber
  else
    gh release create "$tag" "$1" --verify-tag --generate-notes
  fi
}

case ${1-}/$# in
  -h/* | --help/*) usage && exit ;;
  check/2 | image/3 | chart/[4-9] | chart/?? | manifests/4 | attach/3) ;;
  *) fail_usage 'Unknown step, or the wrong number of arguments.' ;;
esac
readonly step=$1 tag=$2 version=${2#v}
[[ $tag =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]] || fail_usage "the tag '$tag' is not vX.Y.Z."
check

work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
readonly work package=$work/stoker-$version.tgz

case $step in
  image)
    read_repository "$3"
    push_image
    ;;
  chart)
    read_repository "$3"
    package_chart "$4"
    helm push "$package" "oci://$repository/charts" "${@:5}"
    ;;
  manifests)
    read_repository "$3"
    package_chart "$4"
    helm template stoker "$package" -n stoker --set createNamespace=true
    ;;
  attach) attach "$3" ;;
esac
