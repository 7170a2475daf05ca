# Generated from operator/stoker/api by `make generate`.
crds:
- clusterpolicies.stoker.dev
- gpunodes.stoker.dev
- computedomains.stoker.dev
- nvlinkcliques.stoker.dev
- computedomainmembers.stoker.dev
draDrivers:
- gpu.nvidia.com
- compute-domain.nvidia.com
- gaudi.intel.com
- gpu.intel.com
- qat.intel.com
deviceClasses:
- gpu.nvidia.com
- mig.nvidia.com
- vfio.gpu.nvidia.com
- compute-domain-default-channel.nvidia.com
- gaudi.intel.com
- gpu.intel.com
- qat.intel.com
