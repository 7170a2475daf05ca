/* A minimal nvidia-smi: a table, -L, -q -x, --query-gpu, -r, -c, -pm and compute-policy. It reads
   the machine only through NVML. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "nvml_abi.h"

void print_xml_report(const nvmlDevice_t *gpus, unsigned count);

enum { TEXT_SIZE = 96, MAX_COLUMNS = 64, MAX_SELECTED = 32 };
enum {
    BAD_ARGUMENT = 2,
    NO_PERMISSION = 4,
    NO_DEVICES = 6,
    NO_DRIVER = 9,
    GPU_LOST = 15,
    MISMATCH = 18,
    OTHER = 255,
};

enum { CHOICE_COUNT = 4, EXCLUSIVE_THREAD = 1 };
static const char *const compute_modes[CHOICE_COUNT] = {"Default", "Exclusive_Thread", "Prohibited",
                                                        "Exclusive_Process"};
static const char *const timeslices[CHOICE_COUNT] = {"Default", "Short", "Medium", "Long"};

/* Defines a field's reader from its variables, its NVML call and the format of the result. */
#define READER(name, variables, call, ...)                   \
    static nvmlReturn_t name(nvmlDevice_t gpu, char *text) { \
        variables;                                           \
        nvmlReturn_t result = ((void)gpu, call);             \
        if (!result) snprintf(text, TEXT_SIZE, __VA_ARGS__); \
        return result;                                       \
    }
#define MEMORY(name, part)                                            \
    READER(name, nvmlMemory_v2_t m = {.version = sizeof m | 2 << 24}, \
           nvmlDeviceGetMemoryInfo_v2(gpu, &m), "%llu", m.part >> 20)

READER(read_index, unsigned n, nvmlDeviceGetIndex(gpu, &n), "%u", n)
READER(read_count, unsigned n, nvmlDeviceGetCount_v2(&n), "%u", n)
READER(read_name, char s[TEXT_SIZE], nvmlDeviceGetName(gpu, s, TEXT_SIZE), "%s", s)
READER(read_uuid, char s[TEXT_SIZE], nvmlDeviceGetUUID(gpu, s, TEXT_SIZE), "%s", s)
READER(read_driver, char s[TEXT_SIZE], nvmlSystemGetDriverVersion(s, TEXT_SIZE), "%s", s)
READER(read_bus_id, nvmlPciInfo_t p, nvmlDeviceGetPciInfo_v3(gpu, &p), "%s", p.busId)
READER(read_pci_id, nvmlPciInfo_t p, nvmlDeviceGetPciInfo_v3(gpu, &p), "0x%08X", p.pciDeviceId)
READER(read_capability, int n[2], nvmlDeviceGetCudaComputeCapability(gpu, n, n + 1), "%d.%d", n[0],
       n[1])
READER(read_mig, unsigned n[2], nvmlDeviceGetMigMode(gpu, n, n + 1), n[0] ? "Enabled" : "Disabled")
READER(read_pending, unsigned n[2], nvmlDeviceGetMigMode(gpu, n, n + 1),
       n[1] ? "Enabled" : "Disabled")
READER(read_compute_mode, nvmlComputeMode_t n, nvmlDeviceGetComputeMode(gpu, &n), "%s",
       n < CHOICE_COUNT ? compute_modes[n] : "Unknown")
READER(read_fan, unsigned n, nvmlDeviceGetFanSpeed(gpu, &n), "%u", n)
READER(read_power, unsigned n, nvmlDeviceGetPowerUsage(gpu, &n), "%.2f", n / 1000.0)
READER(read_limit, unsigned n, nvmlDeviceGetPowerManagementLimit(gpu, &n), "%.2f", n / 1000.0)
READER(read_load, nvmlUtilization_t u, nvmlDeviceGetUtilizationRates(gpu, &u), "%u", u.gpu)
READER(read_temperature, nvmlTemperature_t t = {.version = sizeof t | 1 << 24},
       nvmlDeviceGetTemperatureV(gpu, &t), "%d", t.temperature)
MEMORY(read_total, total)
MEMORY(read_reserved, reserved)
MEMORY(read_used, used)
MEMORY(read_free, free)

static const struct field {
    const char *name, *alias, *unit;
    nvmlReturn_t (*read)(nvmlDevice_t, char *);
} fields[] = {
    {"index", NULL, NULL, read_index},
    {"count", NULL, NULL, read_count},
    {"name", "gpu_name", NULL, read_name},
    {"uuid", "gpu_uuid", NULL, read_uuid},
    {"driver_version", NULL, NULL, read_driver},
    {"pci.bus_id", "gpu_bus_id", NULL, read_bus_id},
    {"pci.device_id", NULL, NULL, read_pci_id},
    {"compute_cap", NULL, NULL, read_capability},
    {"compute_mode", NULL, NULL, read_compute_mode},
    {"mig.mode.current", NULL, NULL, read_mig},
    {"mig.mode.pending", NULL, NULL, read_pending},
    {"fan.speed", NULL, "%", read_fan},
    {"power.draw", NULL, "W", read_power},
    {"power.limit", NULL, "W", read_limit},
    {"utilization.gpu", NULL, "%", read_load},
    {"temperature.gpu", NULL, NULL, read_temperature},
    {"memory.total", NULL, "MiB", read_total},
    {"memory.reserved", NULL, "MiB", read_reserved},
    {"memory.used", NULL, "MiB", read_used},
    {"memory.free", NULL, "MiB", read_free},
    {NULL, NULL, NULL, NULL},
};

static enum { TABLE, LIST, QUERY, XML, RESET, COMPUTE_MODE, PERSISTENCE_MODE, POLICY } mode;
static char setting[2]; /* the digit to set; empty to list the policies */
static char *selection; /* the argument of -i */
static const struct field *columns[MAX_COLUMNS];
static int column_count;
static bool header = true, units = true;

static void add_column(const char *name) {
    const struct field *field = fields;
    while (field->name && strcmp(name, field->name) &&
           (!field->alias || strcmp(name, field->alias)))
        field++;
    if (!field->name || column_count == MAX_COLUMNS) {
        printf("Field \"%s\" is not a valid field to query. The fields are:\n", name);
        for (field = fields; field->name; field++) printf("  %s\n", field->name);
        exit(BAD_ARGUMENT);
    }
    columns[column_count++] = field;
}

/* Accepts the setting's number or its name. */
static void parse_setting(const char *value, const char *const names[CHOICE_COUNT]) {
    for (int i = 0; value && i < CHOICE_COUNT; i++) {
        setting[0] = '0' + i;
        if (names == compute_modes && i == EXCLUSIVE_THREAD) continue; /* no driver has it now */
        if (!strcmp(value, setting) || !strcasecmp(value, names[i])) return;
    }
    puts(names == compute_modes
             ? "The compute mode is 0 or DEFAULT, 2 or PROHIBITED, 3 or EXCLUSIVE_PROCESS."
             : "The timeslice is 0 or DEFAULT, 1 or SHORT, 2 or MEDIUM, 3 or LONG.");
    exit(BAD_ARGUMENT);
}

static void parse_policy_arguments(char **arguments) {
    bool is_listing = false, is_known = true;
    mode = POLICY;
    for (char *argument; is_known && (argument = *arguments++);) {
        if (!strcmp(argument, "-l") || !strcmp(argument, "--list"))
            is_listing = true;
        else if ((!strcmp(argument, "-i") || !strcmp(argument, "--id")) && *arguments)
            selection = *arguments++;
        else if (strstr(argument, "--id=") == argument)
            selection = strchr(argument, '=') + 1;
        else if (!strcmp(argument, "--set-timeslice"))
            parse_setting(*arguments++, timeslices);
        else if (strstr(argument, "--set-timeslice=") == argument)
            parse_setting(strchr(argument, '=') + 1, timeslices);
        else
            is_known = false;
    }
    if (is_known && is_listing == !*setting) return;
    puts("This simulated compute-policy takes -l or --set-timeslice 0..3; and -i GPU,...");
    exit(BAD_ARGUMENT);
}

static void parse_arguments(char **arguments) {
    if (*arguments && !strcmp(*arguments, "compute-policy")) {
        parse_policy_arguments(arguments + 1);
        return;
    }
    for (char *argument; (argument = *arguments++);) {
        if (!strcmp(argument, "-c") || !strcmp(argument, "--compute-mode")) {
            mode = COMPUTE_MODE;
            parse_setting(*arguments++, compute_modes);
        } else if (strstr(argument, "--compute-mode=") == argument) {
            mode = COMPUTE_MODE;
            parse_setting(strchr(argument, '=') + 1, compute_modes);
        } else if (!strcmp(argument, "-pm") && *arguments &&
                   (!strcmp(*arguments, "0") || !strcmp(*arguments, "1"))) {
            mode = PERSISTENCE_MODE;
            setting[0] = **arguments++;
        } else if (!strcmp(argument, "-L") || !strcmp(argument, "--list-gpus")) {
            mode = LIST;
        } else if (!strcmp(argument, "-q") && *arguments && !strcmp(*arguments, "-x")) {
            mode = XML;
            arguments++;
        } else if (!strcmp(argument, "-r") || !strcmp(argument, "--gpu-reset")) {
            mode = RESET;
        } else if ((!strcmp(argument, "-i") || !strcmp(argument, "--id")) && *arguments) {
            selection = *arguments++;
        } else if (strstr(argument, "--id=") == argument) {
            selection = strchr(argument, '=') + 1;
        } else if (strstr(argument, "--query-gpu=") == argument) {
            mode = QUERY;
            char *names = strchr(argument, '=') + 1;
            for (char *name; (name = strsep(&names, ","));) add_column(name + strspn(name, " "));
        } else if (strstr(argument, "--format=csv") == argument) {
            header = !strstr(argument, "noheader");
            units = !strstr(argument, "nounits");
        } else {
            printf("This simulated nvidia-smi has no option %s. It takes none, -L, -q -x, -r, -c MODE,\n"
                   "-pm 0|1, compute-policy, or "
                   "--query-gpu=FIELD,... --format=csv[,noheader][,nounits]; and -i GPU,...\n",
                   argument);
            exit(BAD_ARGUMENT);
        }
    }
}

/* The result is valid for the next seven calls. */
static const char *read_cell(nvmlReturn_t (*read)(nvmlDevice_t, char *), nvmlDevice_t gpu,
                             const char *unit, const char *absent) {
    static char texts[8][TEXT_SIZE + 8];
    static unsigned next;
    char *text = texts[next++ % 8];
    if (read(gpu, text)) return absent;
    if (unit) sprintf(text + strlen(text), " %s", unit);
    return text;
}

static const char row_format[] = "%3s  %-26s  %-16s  %4s  %9s  %10s  %13s\n";

static void print_header(void) {
    if (mode == TABLE) {
        int cuda = 0;
        const char *driver = read_cell(read_driver, NULL, NULL, "N/A");
        nvmlSystemGetCudaDriverVersion(&cuda);
        printf("NVIDIA-SMI %s (simulated)    Driver Version: %s    CUDA Version: %d.%d\n\n", driver,
               driver, cuda / 1000, cuda % 1000 / 10);
        printf(row_format, "GPU", "Name", "Bus-Id", "Temp", "Power", "Used", "Memory");
    }
    for (int i = 0; mode == QUERY && header && i < column_count; i++) {
        printf(columns[i]->unit ? "%s [%s]" : "%s", columns[i]->name, columns[i]->unit);
        printf(i + 1 < column_count ? ", " : "\n");
    }
}

static void list_mig_devices(nvmlDevice_t gpu) {
    unsigned count;
    nvmlDevice_t device;
    if (nvmlDeviceGetMaxMigDeviceCount(gpu, &count)) return;
    for (unsigned index = 0; index < count && index < MAX_SELECTED; index++) {
        if (nvmlDeviceGetMigDeviceHandleByIndex(gpu, index, &device)) continue;
        const char *profile = strstr(read_cell(read_name, device, NULL, ""), "MIG ");
        printf("  %-15s Device %2u: (UUID: %s)\n", profile ? profile : "MIG N/A", index,
               read_cell(read_uuid, device, NULL, "N/A"));
    }
}

static void print_gpu(nvmlDevice_t gpu) {
    const char *index = mode == QUERY ? NULL : read_cell(read_index, gpu, NULL, "N/A");
    const char *name = mode == QUERY ? NULL : read_cell(read_name, gpu, NULL, "N/A");
    if (mode == LIST) {
        printf("GPU %s: %s (UUID: %s)\n", index, name, read_cell(read_uuid, gpu, NULL, "N/A"));
        list_mig_devices(gpu);
    }
    if (mode == TABLE)
        printf(row_format, index, name, read_cell(read_bus_id, gpu, NULL, "N/A"),
               read_cell(read_temperature, gpu, "C", "N/A"), read_cell(read_power, gpu, "W", "N/A"),
               read_cell(read_used, gpu, "MiB", "N/A"), read_cell(read_total, gpu, "MiB",
                                                                  "Not Supported"));
    for (int i = 0; mode == QUERY && i < column_count; i++)
        printf("%s%s", read_cell(columns[i]->read, gpu, units ? columns[i]->unit : NULL, "[N/A]"),
               i + 1 < column_count ? ", " : "\n");
}

static int report_no_handle(const char *name, nvmlReturn_t result) {
    if (result == NVML_ERROR_NOT_FOUND || result == NVML_ERROR_INVALID_ARGUMENT) {
        puts("No devices were found");
        return NO_DEVICES;
    }
    printf("Unable to determine the device handle for GPU%s: %s\n", name, nvmlErrorString(result));
    return result == NVML_ERROR_GPU_IS_LOST ? GPU_LOST : OTHER;
}

/* A GPU is named by its index, its bus id or its UUID. */
static int find_gpu(const char *name, nvmlDevice_t *gpus, unsigned *gpu_count) {
    if (*gpu_count == MAX_SELECTED) return BAD_ARGUMENT;
    size_t digits = strspn(name, "0123456789");
    bool is_index = digits > 0 && digits < 4 && !name[digits];
    nvmlDevice_t *gpu = gpus + *gpu_count;
    nvmlReturn_t result = is_index            ? nvmlDeviceGetHandleByIndex_v2(atoi(name), gpu)
                          : strchr(name, ':') ? nvmlDeviceGetHandleByPciBusId_v2(name, gpu)
                                              : nvmlDeviceGetHandleByUUID(name, gpu);
    *gpu_count += !result;
    return result ? report_no_handle(name, result) : 0;
}

static int find_selected(nvmlDevice_t *gpus, unsigned *gpu_count) {
    int status = 0;
    for (char *name; !status && (name = strsep(&selection, ","));)
        status = find_gpu(name, gpus, gpu_count);
    return status;
}

static int find_all(unsigned count, nvmlDevice_t *gpus, unsigned *gpu_count) {
    int status = 0;
    for (unsigned index = 0; index < count && index < MAX_SELECTED; index++) {
        char name[TEXT_SIZE];
        snprintf(name, sizeof name, "%u", index);
        int failure = find_gpu(name, gpus, gpu_count);
        if (failure) status = failure;
    }
    return status;
}

/* commands.py does the work, and exists only on the node. The exec closes the GPUs that this
   process has open, as a reset requires. */
static int exec_backend(nvmlDevice_t *gpus, unsigned count) {
    static char bus_ids[MAX_SELECTED][TEXT_SIZE];
    char *command[MAX_SELECTED + 4] = {"/usr/bin/.simulated-gpu-reset"}, **next = command + 1;
    if (mode != RESET) {
        command[0] = "/usr/bin/.simulated-gpu-setting";
        *next++ = mode == POLICY             ? "timeslice"
                  : mode == PERSISTENCE_MODE ? "persistence mode"
                                             : "compute mode";
        *next++ = setting;
    }
    for (unsigned i = 0; i < count; i++) {
        nvmlReturn_t result = read_bus_id(gpus[i], *next++ = bus_ids[i]);
        if (result) return report_no_handle("", result);
    }
    execv(command[0], command);
    printf("%s: Insufficient Permissions\n",
           mode == RESET ? "GPU Reset couldn't run" : "Unable to reach the GPU's settings");
    return NO_PERMISSION;
}

int main(int argc, char **argv) {
    parse_arguments(argv + (argc > 0));
    unsigned count = 0;
    nvmlReturn_t result = nvmlInit_v2();
    if (result == NVML_ERROR_DRIVER_NOT_LOADED) {
        puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.");
        return NO_DRIVER;
    }
    if (result || (result = nvmlDeviceGetCount_v2(&count))) {
        printf("Failed to initialize NVML: %s\n", nvmlErrorString(result));
        return result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? MISMATCH : OTHER;
    }
    if (!count) {
        puts("No devices were found");
        return NO_DEVICES;
    }
    nvmlDevice_t gpus[MAX_SELECTED];
    unsigned gpu_count = 0;
    int status = selection ? find_selected(gpus, &gpu_count) : find_all(count, gpus, &gpu_count);
    if (mode >= RESET) return status ? status : exec_backend(gpus, gpu_count);
    if (mode == XML) {
        print_xml_report(gpus, gpu_count);
        return status;
    }
    if (gpu_count) print_header();
    for (unsigned i = 0; i < gpu_count; i++) print_gpu(gpus[i]);
    return status;
}
