#!/usr/bin/env bash
# Builds Stoker's image, imports it into the nodes' containerd and installs the chart.
set -euo pipefail

usage() {
  cat <<'EOF'
Usage: deploy/install.sh [OPTION]... [-- HELM_ARGUMENT...]

Install or upgrade Stoker with no image registry: build the image for the nodes' architecture,
import it into their containerd (K3s, RKE2, k0s, MicroK8s or plain), and install the chart into
the namespace "stoker". Run it on a node; it calls sudo where it must.

  --ssh [USER@]HOST     Import into this node too, as root or with password-free sudo. Repeatable.
  --partial             Go on although some nodes would not get the image.
  --builder NAME        docker, podman, nerdctl or buildah. Default: the first that works.
  --build-arg KEY=VALUE An argument of the Dockerfile; see docs/image.md. Repeatable.
  --check               Check that all is in place, and change nothing.
  -h, --help            Show this text.

KUBECONFIG names the cluster. Default: the one that this machine serves, else kubectl's default.
CONTAINERD_ADDRESS names containerd's socket, if it is in no usual place.
EOF
}

readonly REPOSITORY=stoker.local/stoker NAMESPACE=stoker
ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
readonly ROOT CHART=$ROOT/deploy/helm/stoker

hosts=() build_args=() helm_args=() builder='' partial='' check_only=''
problems=()
kubectl=() builder_command=()
declare -A architectures=() # by target: an ssh host, or $HERE
readonly HERE='this machine'

log_step() { printf '==> %s\n' "$*" >&2; }
has_command() { command -v "$1" >/dev/null; }
add_problem() { problems+=("$*"); }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

fail_usage() {
  printf 'install.sh: %s See --help.\n' "$*" >&2
  exit 2
}

stop_on_problems() {
  ((${#problems[@]})) || return 0
  echo 'Stoker cannot be installed yet. Nothing was changed.' >&2
  printf '  - %s\n' "${problems[@]}" >&2
  exit 1
}

parse_arguments() {
  while (($#)); do
    case $1 in
      --ssh=* | --builder=* | --build-arg=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    esac
    case $1 in
      --ssh)
        [[ ${2-} =~ ^[[:alnum:]_][][:alnum:]_.@:%[-]*$ ]] || fail_usage '--ssh needs [USER@]HOST.'
        hosts+=("$2") && shift
        ;;
      --builder)
        [[ ${2-} =~ ^(docker|podman|nerdctl|buildah)$ ]] ||
          fail_usage '--builder needs docker, podman, nerdctl or buildah.'
        builder=$2 && shift
        ;;
      --build-arg)
        [[ ${2-} == ?*=* ]] || fail_usage '--build-arg needs KEY=VALUE.'
        build_args+=(--build-arg "$2") && shift
        ;;
      --partial) partial=yes ;;
      --check) check_only=yes ;;
      -h | --help) usage && exit ;;
      --) helm_args=("${@:2}") && break ;;
      *) fail_usage "unknown argument '$1'." ;;
    esac
    shift
  done
}

# --- On a node, as root ------------------------------------------------------------------------

node_ctr() {
  local socket=$1 ctr=(ctr)
  shift
  PATH=$PATH:/usr/local/bin:/var/lib/rancher/rke2/bin
  if [[ -z $socket ]]; then
    # The plain socket comes last: on a node with K3s or similar, it is Docker's.
    for socket in /run/k3s/containerd/containerd.sock /run/k0s/containerd.sock \
      /var/snap/microk8s/common/run/containerd.sock /run/containerd/containerd.sock; do
      [[ -S $socket ]] && break
    done
  fi
  case $socket in
    /run/k3s/*) command -v k3s >/dev/null && ctr=(k3s ctr) ;;
    /run/k0s/*) command -v k0s >/dev/null && ctr=(k0s ctr) ;;
    /var/snap/microk8s/*) ctr=(/snap/microk8s/current/bin/ctr) ;;
  esac
  if [[ ! -S $socket ]]; then
    echo "there is no socket at $socket; start containerd, or set CONTAINERD_ADDRESS" >&2
    return 1
  elif ! command -v "${ctr[0]}" >/dev/null; then
    echo 'ctr is missing; it comes with the containerd package' >&2
    return 1
  fi
  "${ctr[@]}" --address "$socket" --namespace k8s.io "$@"
}

# ctr_on TARGET ARGUMENT...
ctr_on() {
  local command=(bash -c "$(declare -f node_ctr); node_ctr \"\$@\"" - "${CONTAINERD_ADDRESS-}" "${@:2}")
  if [[ $1 == "$HERE" ]]; then
    as_root "${command[@]}"
  else
    # Bash reads the quoted words from its argument, so the login shell may be any other.
    local line
    line="\$( ((EUID)) && echo sudo -n) $(printf '%q ' "${command[@]}")"
    ssh -- "$1" "bash -c '${line//\'/\'\\\'\'}'"
  fi
}

# --- Checks ------------------------------------------------------------------------------------

check_tools() {
  [[ -d $ROOT/operator/stoker ]] || add_problem "$ROOT is no checkout of Stoker. Run this from a git clone."
  has_command helm || add_problem 'helm is missing: https://helm.sh/docs/intro/install/ (on Ubuntu: sudo snap install helm --classic).'
  ((${#hosts[@]} == 0)) || has_command ssh || add_problem "ssh is missing: install your distribution's OpenSSH client."
  ((EUID == 0)) || has_command sudo || add_problem 'sudo is missing: run this as root.'
  find_kubectl
  find_builder
}

find_kubectl() {
  local candidate
  for candidate in kubectl 'k3s kubectl' /var/lib/rancher/rke2/bin/kubectl 'k0s kubectl' \
    /snap/microk8s/current/kubectl; do
    read -ra kubectl <<<"$candidate"
    has_command "${kubectl[0]}" && return
  done
  add_problem 'kubectl is missing: https://kubernetes.io/docs/tasks/tools/'
}

find_builder() {
  local name reason reasons=()
  for name in ${builder:-docker podman nerdctl buildah}; do
    has_command "$name" || continue
    builder_command=("$name")
    if ! reason=$(get_builder_error "$name") && ((EUID != 0)) && has_command sudo; then
      builder_command=(sudo "$(command -v "$name")")
      reason=$(get_builder_error "$name") || true
    fi
    [[ -z $reason ]] && builder=$name && return
    reasons+=("$reason")
  done
  ((${#reasons[@]})) ||
    reasons=("${builder:-an image builder} is missing: install ${builder:-docker (with buildx), podman, nerdctl or buildah} from your distribution.")
  problems+=("${reasons[@]}")
}

get_builder_error() {
  local oldest='' version
  case $1 in
    docker)
      "${builder_command[@]}" buildx version &>/dev/null ||
        { echo 'docker has no buildx: install docker-buildx or docker-buildx-plugin.' && return 1; }
      ;;
    nerdctl) has_command buildctl || { echo 'nerdctl has no BuildKit: install and start it.' && return 1; } ;;
    podman) oldest=4.3 ;;
    buildah) oldest=1.28 ;;
  esac
  if [[ $oldest ]]; then
    read -r _ _ version _ < <("${builder_command[@]}" --version)
    printf '%s\n' "$oldest" "$version" | sort --version-sort --check=quiet ||
      { echo "$1 $version is too old: install $oldest or later, or docker." && return 1; }
  fi
  "${builder_command[@]}" info &>/dev/null ||
    { echo "$1 does not work: see what '$1 info' says." && return 1; }
}

choose_kubeconfig() {
  [[ -z ${KUBECONFIG-} ]] || return 0
  local file
  for file in /etc/rancher/k3s/k3s.yaml /etc/rancher/rke2/rke2.yaml /var/lib/k0s/pki/admin.conf \
    /var/snap/microk8s/current/credentials/client.config /etc/kubernetes/admin.conf; do
    [[ -d ${file%/*} ]] || continue
    # A private copy, since most of these files are readable only by root.
    if { cat "$file" || as_root cat "$file"; } >"$work/kubeconfig" 2>/dev/null; then
      log_step "Using $file"
      export KUBECONFIG=$work/kubeconfig
      return
    fi
  done
}

# Machines are matched to nodes by boot ID: host names and node names often differ.
check_nodes() {
  local listing host boot name architecture runtime missed=()
  local -A target_of=(["$(</proc/sys/kernel/random/boot_id)"]=$HERE)
  local columns='{range .items[*]}{.metadata.name} {.status.nodeInfo.bootID} {.status.nodeInfo.architecture} {.status.nodeInfo.containerRuntimeVersion}{"\n"}{end}'
  if ! listing=$("${kubectl[@]}" get nodes --request-timeout=20s -o "jsonpath=$columns" 2>"$work/error"); then
    add_problem "the cluster does not answer: $(tail -n 1 "$work/error") Start it, or set KUBECONFIG."
    return
  fi
  "${kubectl[@]}" auth can-i '*' '*' --all-namespaces &>/dev/null ||
    add_problem "installing needs a cluster admin: set KUBECONFIG to an admin's file."
  for host in "${hosts[@]}"; do
    if ! boot=$(ssh -n -- "$host" cat /proc/sys/kernel/random/boot_id); then
      add_problem "ssh cannot reach $host: make 'ssh $host' work."
    elif [[ -z $boot || $listing != *" $boot "* ]]; then
      add_problem "$host is no node of this cluster: check --ssh and KUBECONFIG."
    else
      target_of[$boot]=${target_of[$boot]-$host}
    fi
  done
  while read -r name boot architecture runtime; do
    if [[ -z $boot || -z ${target_of[$boot]-} ]]; then
      missed+=("$name")
    elif [[ $runtime != containerd://* ]]; then
      add_problem "node $name runs $runtime, not containerd: push the image to a registry, and use helm."
    elif [[ $architecture != amd64 && $architecture != arm64 ]]; then
      add_problem "node $name is $architecture: Stoker runs on amd64 and arm64."
    elif ctr_on "${target_of[$boot]}" version </dev/null >/dev/null 2>"$work/error"; then
      architectures[${target_of[$boot]}]=$architecture
    else
      add_problem "containerd on $name cannot be reached: $(tail -n 1 "$work/error")"
    fi
  done <<<"$listing"
  if ((${#architectures[@]} == 0 && ${#problems[@]} == 0)); then
    add_problem 'this machine is no node of the cluster: run this on one, or name the nodes with --ssh.'
  elif ((${#missed[@]})) && [[ -z $partial ]]; then
    add_problem "these nodes would not get the image: ${missed[*]}. Add --ssh HOST for each; or pass --partial, and keep Stoker's pods off them."
  fi
}

check_chart() {
  helm template stoker "$CHART" "${helm_args[@]}" >/dev/null 2>"$work/error" ||
    add_problem "helm refuses the chart or the arguments after --: $(<"$work/error")"
}

# --- Build and install -------------------------------------------------------------------------

content_tag() {
  cd "$ROOT"
  {
    printf '%s\0' "${build_args[@]}"
    find Dockerfile deploy/image operator/stoker -name __pycache__ -prune -o -type f -print0 |
      LC_ALL=C sort -z | xargs -0 sha256sum
  } | sha256sum | cut -c 1-12
}

# build IMAGE ARCHITECTURE ARCHIVE
build() {
  local verb=(build) save=(save "$1")
  case $builder in
    docker) verb=(buildx build --load) ;;
    podman) save=(save --quiet --format docker-archive "$1") ;;
    nerdctl) save=(save --platform "linux/$2" "$1") ;;
    buildah) verb=(build --layers) save=(push --quiet "$1" "docker-archive:$3:$1") ;;
  esac
  log_step "Building $1 for $2 with $builder"
  "${builder_command[@]}" "${verb[@]}" --platform "linux/$2" --tag "$1" "${build_args[@]}" "$ROOT"
  "${builder_command[@]}" "${save[@]}" >"$3"
}

# No registry has the image, so the kubelet must never garbage-collect it.
import_and_pin() {
  log_step "Importing $2 into containerd on $1"
  ctr_on "$1" images import - <"$3" >/dev/null
  ctr_on "$1" images label "$2" io.cri-containerd.pinned=pinned </dev/null >/dev/null
}

unpin_others() {
  local image
  for image in $(ctr_on "$1" images list --quiet </dev/null); do
    [[ $image == "$REPOSITORY":* && $image != "$2" ]] || continue
    ctr_on "$1" images label "$image" io.cri-containerd.pinned= </dev/null >/dev/null
  done
}

install_chart() {
  local apply=("${kubectl[@]}" apply --server-side --force-conflicts --field-manager=stoker-install)
  log_step "Installing the chart into the namespace $NAMESPACE"
  "${apply[@]}" -f - <<EOF
apiVersion: v1
kind: Namespace
metadata:
  name: $NAMESPACE
  labels:
    pod-security.kubernetes.io/enforce: privileged
EOF
  # With the image on one node, a second replica would only cost memory and block a drain.
  if ((${#architectures[@]} == 1)); then echo 'controller: {replicas: 1}'; fi >"$work/values.yaml"
  helm upgrade --install stoker "$CHART" --namespace "$NAMESPACE" --wait --values "$work/values.yaml" \
    --set-string "image.repository=$REPOSITORY,image.tag=$1,image.pullPolicy=Never" "${helm_args[@]}"
}

main() {
  parse_arguments "$@"
  check_tools
  stop_on_problems
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  (umask 077 && : >"$work/kubeconfig")
  choose_kubeconfig
  check_nodes
  check_chart
  stop_on_problems
  if [[ $check_only ]]; then
    log_step "All is in place: $builder would build for ${#architectures[@]} node(s)."
    return
  fi

  local tag target archive
  tag=$(content_tag)
  for target in "${!architectures[@]}"; do
    archive=$work/${architectures[$target]}.tar
    [[ -e $archive ]] || build "$REPOSITORY:$tag" "${architectures[$target]}" "$archive"
    import_and_pin "$target" "$REPOSITORY:$tag" "$archive"
  done
  install_chart "$tag"
  for target in "${!architectures[@]}"; do
    unpin_others "$target" "$REPOSITORY:$tag"
  done
  log_step "Stoker $tag is installed. Next: ${kubectl[*]} apply -f $ROOT/config/samples/default.yaml"
}

main "$@"
