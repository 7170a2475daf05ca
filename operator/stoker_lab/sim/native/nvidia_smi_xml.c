/* `nvidia-smi -q -x`: the elements of schema 13 that NVML's simulated functions can fill. Names
   and units follow recordings of driver 580. The element <simulated/> is an addition. */
#include <stdio.h>

#include "nvml_abi.h"

enum { TEXT_SIZE = 96, MAX_PROCESSES = 64, MIB = 1 << 20 };

/* Prints one element from an NVML call, or N/A if that fails. */
#define ELEMENT(tag, variables, call, ...)            \
    do {                                              \
        variables;                                    \
        printf("<" tag ">");                          \
        (call) ? printf("N/A") : printf(__VA_ARGS__); \
        puts("</" tag ">");                           \
    } while (0)
#define NUMBER(tag, call, format) ELEMENT(tag, unsigned n[2], call, format, n[0])
#define STRING(tag, call) ELEMENT(tag, char s[TEXT_SIZE], call, "%s", s)
#define WATTS(tag, function) ELEMENT(tag, unsigned n, function(gpu, &n), "%.2f W", n / 1000.0)
#define SWITCH(tag, call, index) \
    ELEMENT(tag, unsigned n[2], call, n[index] ? "Enabled" : "Disabled")
#define FIELD(tag, id, ...) ELEMENT(tag, unsigned long long n, read_field(gpu, id, &n), __VA_ARGS__)
#define MEMORY(tag, variable, function, part) \
    ELEMENT(tag, variable, function(gpu, &m), "%llu MiB", (m.part + MIB - 1) / MIB)
#define FRAME_BUFFER(part) \
    MEMORY(#part, nvmlMemory_v2_t m = {.version = sizeof m | 2 << 24}, nvmlDeviceGetMemoryInfo_v2, part)
#define BAR1(tag, part) MEMORY(tag, nvmlBAR1Memory_t m, nvmlDeviceGetBAR1MemoryInfo, part)
#define ROWS(tag, ...) \
    ELEMENT(tag, unsigned n[4], nvmlDeviceGetRemappedRows(gpu, n, n + 1, n + 2, n + 3), __VA_ARGS__)
#define SECTION(tag) for (int open = (puts("<" tag ">"), 1); open; open = (puts("</" tag ">"), 0))

static nvmlReturn_t read_field(nvmlDevice_t gpu, unsigned id, unsigned long long *value) {
    nvmlFieldValue_t field = {.fieldId = id};
    nvmlReturn_t result = nvmlDeviceGetFieldValues(gpu, 1, &field);
    *value = field.value.ullVal;
    return result ? result : field.nvmlReturn;
}

static void print_identity(nvmlDevice_t gpu) {
    static const char *const modes[] = {"Default", "Exclusive_Thread", "Prohibited",
                                        "Exclusive_Process"};
    STRING("product_name", nvmlDeviceGetName(gpu, s, TEXT_SIZE));
    SWITCH("persistence_mode", nvmlDeviceGetPersistenceMode(gpu, n), 0);
    SECTION("mig_mode") {
        SWITCH("current_mig", nvmlDeviceGetMigMode(gpu, n, n + 1), 0);
        SWITCH("pending_mig", nvmlDeviceGetMigMode(gpu, n, n + 1), 1);
    }
    STRING("serial", nvmlDeviceGetSerial(gpu, s, TEXT_SIZE));
    STRING("uuid", nvmlDeviceGetUUID(gpu, s, TEXT_SIZE));
    NUMBER("minor_number", nvmlDeviceGetMinorNumber(gpu, n), "%u");
    STRING("vbios_version", nvmlDeviceGetVbiosVersion(gpu, s, TEXT_SIZE));
    SECTION("inforom_version") {
        STRING("img_version", nvmlDeviceGetInforomImageVersion(gpu, s, TEXT_SIZE));
        STRING("oem_object", nvmlDeviceGetInforomVersion(gpu, NVML_INFOROM_OEM, s, TEXT_SIZE));
        STRING("ecc_object", nvmlDeviceGetInforomVersion(gpu, NVML_INFOROM_ECC, s, TEXT_SIZE));
    }
    ELEMENT("compute_mode", unsigned n, nvmlDeviceGetComputeMode(gpu, &n), "%s", modes[n % 4]);
    SECTION("pci") {
        ELEMENT("pci_bus_id", nvmlPciInfo_t p, nvmlDeviceGetPciInfo_v3(gpu, &p), "%s", p.busId);
        SECTION("pci_gpu_link_info") {
            SECTION("pcie_gen") {
                NUMBER("max_link_gen", nvmlDeviceGetMaxPcieLinkGeneration(gpu, n), "%u");
                NUMBER("current_link_gen", nvmlDeviceGetCurrPcieLinkGeneration(gpu, n), "%u");
            }
            SECTION("link_widths") {
                NUMBER("max_link_width", nvmlDeviceGetMaxPcieLinkWidth(gpu, n), "%ux");
                NUMBER("current_link_width", nvmlDeviceGetCurrPcieLinkWidth(gpu, n), "%ux");
            }
        }
        NUMBER("replay_counter", nvmlDeviceGetPcieReplayCounter(gpu, n), "%u");
    }
}

static void print_sensors(nvmlDevice_t gpu) {
    NUMBER("fan_speed", nvmlDeviceGetFanSpeed(gpu, n), "%u %%");
    NUMBER("performance_state", nvmlDeviceGetPerformanceState(gpu, n), "P%u");
    SECTION("utilization") {
        ELEMENT("gpu_util", nvmlUtilization_t u, nvmlDeviceGetUtilizationRates(gpu, &u), "%u %%",
                u.gpu);
        ELEMENT("memory_util", nvmlUtilization_t u, nvmlDeviceGetUtilizationRates(gpu, &u),
                "%u %%", u.memory);
        NUMBER("encoder_util", nvmlDeviceGetEncoderUtilization(gpu, n, n + 1), "%u %%");
        NUMBER("decoder_util", nvmlDeviceGetDecoderUtilization(gpu, n, n + 1), "%u %%");
    }
    SECTION("temperature") {
        NUMBER("gpu_temp", nvmlDeviceGetTemperature(gpu, NVML_TEMPERATURE_GPU, n), "%u C");
        FIELD("memory_temp", NVML_FI_DEV_MEMORY_TEMP, "%llu C", n);
    }
    SECTION("gpu_power_readings") {
        WATTS("instant_power_draw", nvmlDeviceGetPowerUsage);
        WATTS("current_power_limit", nvmlDeviceGetEnforcedPowerLimit);
        WATTS("requested_power_limit", nvmlDeviceGetPowerManagementLimit);
    }
    SECTION("clocks") {
        NUMBER("sm_clock", nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_SM, n), "%u MHz");
        NUMBER("mem_clock", nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEM, n), "%u MHz");
        NUMBER("video_clock", nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_VIDEO, n), "%u MHz");
    }
    SECTION("max_clocks") {
        NUMBER("sm_clock", nvmlDeviceGetMaxClockInfo(gpu, NVML_CLOCK_SM, n), "%u MHz");
        NUMBER("mem_clock", nvmlDeviceGetMaxClockInfo(gpu, NVML_CLOCK_MEM, n), "%u MHz");
        NUMBER("video_clock", nvmlDeviceGetMaxClockInfo(gpu, NVML_CLOCK_VIDEO, n), "%u MHz");
    }
}

static void print_memory(nvmlDevice_t gpu) {
    SECTION("fb_memory_usage") {
        FRAME_BUFFER(total);
        FRAME_BUFFER(reserved);
        FRAME_BUFFER(used);
        FRAME_BUFFER(free);
    }
    SECTION("bar1_memory_usage") {
        BAR1("total", bar1Total);
        BAR1("used", bar1Used);
        BAR1("free", bar1Free);
    }
    SECTION("ecc_errors") {
        SECTION("volatile") {
            FIELD("dram_correctable", NVML_FI_DEV_ECC_SBE_VOL_TOTAL, "%llu", n);
            FIELD("dram_uncorrectable", NVML_FI_DEV_ECC_DBE_VOL_TOTAL, "%llu", n);
        }
        SECTION("aggregate") {
            FIELD("dram_correctable", NVML_FI_DEV_ECC_SBE_AGG_TOTAL, "%llu", n);
            FIELD("dram_uncorrectable", NVML_FI_DEV_ECC_DBE_AGG_TOTAL, "%llu", n);
        }
    }
    SECTION("remapped_rows") {
        ROWS("remapped_row_corr", "%u", n[0]);
        ROWS("remapped_row_unc", "%u", n[1]);
        ROWS("remapped_row_pending", n[2] ? "Yes" : "No");
        ROWS("remapped_row_failure", n[3] ? "Yes" : "No");
    }
}

static void print_processes(nvmlDevice_t gpu) {
    nvmlProcessInfo_t processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (nvmlDeviceGetComputeRunningProcesses_v3(gpu, &count, processes)) count = 0;
    SECTION("processes")
    for (unsigned i = 0; i < count; i++)
        printf("<process_info><pid>%u</pid><type>C</type><used_memory>%llu MiB</used_memory>"
               "</process_info>\n",
               processes[i].pid, processes[i].usedGpuMemory / MIB);
}

void print_xml_report(const nvmlDevice_t *gpus, unsigned count) {
    puts("<?xml version=\"1.0\" ?>");
    SECTION("nvidia_smi_log") {
        puts("<simulated/>");
        STRING("driver_version", nvmlSystemGetDriverVersion(s, TEXT_SIZE));
        printf("<attached_gpus>%u</attached_gpus>\n", count);
        for (unsigned i = 0; i < count; i++) {
            nvmlPciInfo_t pci = {0};
            nvmlDeviceGetPciInfo_v3(gpus[i], &pci);
            printf("<gpu id=\"%s\">\n", pci.busId);
            print_identity(gpus[i]);
            print_sensors(gpus[i]);
            print_memory(gpus[i]);
            print_processes(gpus[i]);
            puts("</gpu>");
        }
    }
}
