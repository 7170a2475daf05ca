/* NVML: a GPU's identity and configuration. */
#include <string.h>

#include "kernel.h"
#include "nvml_mig.h"

NUMBER_GETTER(nvmlDeviceGetMinorNumber, unsigned, "minor")
NUMBER_GETTER(nvmlDeviceGetBrand, nvmlBrandType_t, "brand")
NUMBER_GETTER(nvmlDeviceGetArchitecture, nvmlDeviceArchitecture_t, "architecture")
NUMBER_GETTER(nvmlDeviceGetNumaNodeId, unsigned, "memory_numa_node")
NUMBER_GETTER(nvmlDeviceGetComputeMode, nvmlComputeMode_t, "compute_mode")
NUMBER_GETTER(nvmlDeviceGetPersistenceMode, nvmlEnableState_t, "persistence")
NUMBER_GETTER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "pcie_generation")
NUMBER_GETTER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "pcie_width")
NUMBER_GETTER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "max_pcie_generation")
NUMBER_GETTER(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "max_pcie_width")
MODE_GETTER(nvmlDeviceGetEccMode, nvmlEnableState_t, "ecc")
TEXT_GETTER(nvmlDeviceGetSerial, "serial")
TEXT_GETTER(nvmlDeviceGetVbiosVersion, "vbios")
TEXT_GETTER(nvmlDeviceGetInforomImageVersion, "inforom_image")

API nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
    ENTER_TARGET(device, name, OUT_TEXT(name, size));
    REQUIRE(get_target_name(&target, name, size) < size, INSUFFICIENT_SIZE);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    ENTER_TARGET(device, uuid, OUT_TEXT(uuid, size));
    REQUIRE(get_target_uuid(&target, uuid, size) < size, INSUFFICIENT_SIZE);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t device, nvmlInforomObject_t object,
                                             char *version, unsigned size) {
    ENTER_DEVICE(device, version, OUT_TEXT(version, size));
    REQUIRE(object == NVML_INFOROM_OEM || object == NVML_INFOROM_ECC, NOT_SUPPORTED);
    return copy_text(gpu, object == NVML_INFOROM_OEM ? "inforom_oem" : "inforom_ecc", version, size);
}

/* Only a vGPU has licenses. */
API nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device,
                                                        nvmlGridLicensableFeatures_t *features) {
    ENTER_DEVICE(device, features, OUT(features));
    *features = (nvmlGridLicensableFeatures_t){0};
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    ENTER_DEVICE(device, major && minor, OUT(major), OUT(minor));
    *major = state_number(gpu, "capability_major");
    *minor = state_number(gpu, "capability_minor");
    return NVML_SUCCESS;
}

/* The fields that every version of the PCI information has. */
#define FILL_PCI(pci)                                          \
    (pci)->domain = state_number(gpu, "pci_domain");           \
    (pci)->bus = state_number(gpu, "pci_bus");                 \
    (pci)->device = state_number(gpu, "pci_slot");             \
    (pci)->pciDeviceId = state_number(gpu, "pci_id");          \
    (pci)->pciSubSystemId = state_number(gpu, "pci_subsystem")

/* The older struct ends before busId. */
API nvmlReturn_t nvmlDeviceGetPciInfo_v2(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    ENTER_DEVICE(device, pci, {pci, offsetof(nvmlPciInfo_t, busId), false},
                 OUT_TEXT(pci->busIdLegacy, sizeof pci->busIdLegacy));
    FILL_PCI(pci);
    format_bus_id(gpu, 4, pci->busIdLegacy, sizeof pci->busIdLegacy);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    ENTER_DEVICE(device, pci, OUT(pci), OUT_TEXT(pci->busIdLegacy, sizeof pci->busIdLegacy),
                 OUT_TEXT(pci->busId, sizeof pci->busId));
    TRY(nvmlDeviceGetPciInfo_v2(device, pci));
    format_bus_id(gpu, 8, pci->busId, sizeof pci->busId);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_t *pci) {
    ENTER_DEVICE(device, pci, OUT(pci), OUT_TEXT(pci->busId, sizeof pci->busId));
    REQUIRE(pci->version == STRUCT_VERSION(*pci, 1), ARGUMENT_VERSION_MISMATCH);
    FILL_PCI(pci);
    pci->baseClass = state_number(gpu, "pci_class") >> 8;
    pci->subClass = state_number(gpu, "pci_class") & 0xFF;
    format_bus_id(gpu, 8, pci->busId, sizeof pci->busId);
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetAddressingMode(nvmlDevice_t device,
                                             nvmlDeviceAddressingMode_t *mode) {
    ENTER_DEVICE(device, mode, OUT(&mode->value));
    REQUIRE(mode->version == STRUCT_VERSION(*mode, 1), ARGUMENT_VERSION_MISMATCH);
    REQUIRE(state_has(gpu, "addressing_mode"), NOT_SUPPORTED);
    mode->value = state_number(gpu, "addressing_mode");
    return NVML_SUCCESS;
}

/* Without the fabric manager a GPU's registration stays in progress; its status means nothing. */
API nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
    ENTER_DEVICE(device, info, OUT(info));
    REQUIRE(state_has(gpu, "clique"), NOT_SUPPORTED);
    *info = (nvmlGpuFabricInfo_t){.state = NVML_GPU_FABRIC_STATE_IN_PROGRESS};
    if (has_fault(gpu, "fabric-down")) return NVML_SUCCESS;
    info->state = NVML_GPU_FABRIC_STATE_COMPLETED;
    if (has_fault(gpu, "fabric-error")) {
        info->status = NVML_ERROR_INSUFFICIENT_RESOURCES;
    } else {
        info->cliqueId = state_number(gpu, "clique");
        state_uuid(gpu, "cluster_uuid", info->clusterUuid);
    }
    return NVML_SUCCESS;
}

API nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    ENTER_DEVICE(device, info, {info, STRUCT_SIZE(info->version), false});
    bool has_summary = info->version == STRUCT_VERSION(*info, 3);
    REQUIRE(has_summary || info->version == STRUCT_VERSION(nvmlGpuFabricInfo_v2_t, 2),
            ARGUMENT_VERSION_MISMATCH);
    nvmlGpuFabricInfo_t v1_info;
    TRY(nvmlDeviceGetGpuFabricInfo(device, &v1_info));
    memcpy(info->clusterUuid, v1_info.clusterUuid, sizeof info->clusterUuid);
    info->status = v1_info.status;
    info->cliqueId = v1_info.cliqueId;
    info->state = v1_info.state;
    info->healthMask = 0;
    bool is_member = v1_info.state == NVML_GPU_FABRIC_STATE_COMPLETED && !v1_info.status;
    if (has_summary)
        info->healthSummary = is_member && state_number(gpu, "fabric_spans_nodes")
                                  ? NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY
                                  : NVML_GPU_FABRIC_HEALTH_SUMMARY_NOT_SUPPORTED;
    return NVML_SUCCESS;
}
