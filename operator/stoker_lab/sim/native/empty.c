/* The source of each driver library that must exist but is never called. */
__attribute__((visibility("default"))) const char simulated_driver_library[] = "empty";
