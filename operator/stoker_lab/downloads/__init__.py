"""Verified, cached downloads from conda-forge and Debian, without a package manager on the host."""
