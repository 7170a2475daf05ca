"""The lab's container images, built locally and cached, so that no external registry is needed."""

from stoker_lab.images.dockerfile import operator_image
from stoker_lab.images.image import Image
from stoker_lab.images.workloads import cuda_check_image, cuda_check_rhel_image, pause_image

__all__ = ["Image", "cuda_check_image", "cuda_check_rhel_image", "operator_image", "pause_image"]
