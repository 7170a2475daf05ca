# One image for the controller, the agent and the CLI. docs/image.md describes the arguments.
#
# Every RUN executes on the build platform and installs wheels for the target platform, so an
# arm64 image builds on amd64, and vice versa, without emulation.

ARG BASE_IMAGE=docker.io/library/python:3.15-slim-trixie
# The same Python as BASE_IMAGE, at the same path, with pip.
ARG BUILD_IMAGE=${BASE_IMAGE}
# The image that provides nvidia-cdi-hook. Empty omits the hook.
ARG TOOLKIT_IMAGE=nvcr.io/nvidia/k8s/container-toolkit:v1.20.3

FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS dependencies
ARG TARGETARCH
ARG PIP_INDEX_URL
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
COPY deploy/image/assemble.py deploy/image/requirements.txt /build/
RUN python3 /build/assemble.py dependencies /out "${TARGETARCH}" /build/requirements.txt

FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS package
COPY deploy/image/assemble.py /build/
COPY operator/stoker /build/stoker
RUN python3 /build/assemble.py package /out /build/stoker

FROM ${TOOLKIT_IMAGE:-scratch} AS toolkit

FROM ${BASE_IMAGE} AS runtime
LABEL org.opencontainers.image.title="Stoker" \
      org.opencontainers.image.description="A Kubernetes operator that runs a cluster's whole GPU stack"
# The user has no entry in /etc/passwd, so libraries read its name from USER.
ENV USER=stoker PYTHONUNBUFFERED=1
USER 65532:65532
CMD ["stoker", "--help"]
COPY --from=dependencies /out/ /

FROM runtime AS stoker
COPY --from=package /out/ /

# The hook runs on the host. Of NVIDIA's two builds, the RPM's needs the older glibc.
FROM stoker AS stoker-with-hook
COPY --from=toolkit /artifacts/rpm/usr/bin/nvidia-cdi-hook /usr/local/libexec/stoker/nvidia-cdi-hook

FROM stoker${TOOLKIT_IMAGE:+-with-hook}
