/* Only for linking. glibc 2.34 gave these symbols new versions that older containers lack.
   Resolving them here first, in a stub libdl.so.2, leaves the references unversioned, which any
   glibc satisfies. */
#pragma GCC visibility push(default)
void dlopen(void) {}
void dladdr(void) {}
void dlclose(void) {}
void __libc_start_main(void) {}
