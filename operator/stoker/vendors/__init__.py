"""Non-NVIDIA accelerators. Each vendor is one module here that defines FAMILIES.

No other code names a vendor. The policy's allowed values, the DeviceClasses, the NFD rules, the
labels and the chart's RBAC rules are all derived from `load_families`.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from stoker.vendors.base import DeviceFamily


@cache
def load_families() -> dict[str, DeviceFamily]:
    """Return every device family, by the name of its DRA driver."""
    modules = (
        import_module(f"{__name__}.{module_info.name}") for module_info in iter_modules(__path__)
    )
    return {
        family.driver: family for module in modules for family in getattr(module, "FAMILIES", ())
    }
