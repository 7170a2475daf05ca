"""A minimal vendor module, which test_vendors.py adds to a copy of the stoker package."""

from stoker.vendors.base import DeviceDescription, DeviceFamily


class AcmeFamily(DeviceFamily):
    def describe_device(self, files, function):
        fault = self.check_kernel_driver(function)
        return DeviceDescription("card-0", "Acme One", {"fast": True}, fault=fault)


FAMILIES = [AcmeFamily("npu.acme.example", 0x1234, ["acme"], "acme.feature.node.kubernetes.io/npu")]
