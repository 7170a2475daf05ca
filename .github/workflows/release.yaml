name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency: release-${{ github.ref_name }}

defaults:
  run:
    shell: bash

env:
  REPOSITORY: ghcr.io/${{ github.repository }}

# Two jobs, so that the one that runs the build cannot write to the repository.
jobs:
  publish:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    outputs:
      digest: ${{ steps.image.outputs.digest }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Check the version, and the image's Python
        run: deploy/release.sh check "$GITHUB_REF_NAME"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image
        id: image
        run: |
          # Docker's classic image store cannot hold two platforms.
          docker buildx create --driver docker-container --use
          digest=$(deploy/release.sh image "$GITHUB_REF_NAME" "$REPOSITORY")
          echo "digest=$digest" >>"$GITHUB_OUTPUT"
      - name: Push the chart
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: deploy/release.sh chart "$GITHUB_REF_NAME" "$REPOSITORY" "$DIGEST"

  attach:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Render the manifests
        env:
          DIGEST: ${{ needs.publish.outputs.digest }}
        run: deploy/release.sh manifests "$GITHUB_REF_NAME" "$REPOSITORY" "$DIGEST" >stoker.yaml
      - name: Attach them to the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: deploy/release.sh attach "$GITHUB_REF_NAME" stoker.yaml
