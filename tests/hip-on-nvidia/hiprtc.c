// hiprtc over NVRTC: the same source compiles, and its "code object" is PTX.

#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

static const char PRELUDE[] =
    "static __device__ long long wall_clock64() {"
    "  long long now; asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(now)); return now;"
    "}\n#line 1\n";

// NVRTC is opened late, so that whichever version the GPU's machine has will do.
static void *nvrtc(const char *name) {
    void *library = dlopen("libnvrtc.so.13", RTLD_NOW);
    if (!library) library = dlopen("libnvrtc.so.12", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "HIP on NVIDIA needs NVRTC 12 or 13: %s\n", dlerror());
        abort();
    }
    return dlsym(library, name);
}

// The two libraries number their results alike.
#define NVRTC(function) ((__typeof__(&function))nvrtc(#function))

int hiprtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int count,
                        const char **headers, const char **names) {
    size_t size = snprintf(NULL, 0, "%s%s", PRELUDE, source) + 1;
    char *whole = malloc(size);
    if (!whole) return NVRTC_ERROR_OUT_OF_MEMORY;
    snprintf(whole, size, "%s%s", PRELUDE, source);
    int status = NVRTC(nvrtcCreateProgram)(program, whole, name, count, headers, names);
    free(whole);
    return status;
}

int hiprtcCompileProgram(nvrtcProgram program, int count, const char **options) {
    return NVRTC(nvrtcCompileProgram)(program, count, options);
}

int hiprtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
    return NVRTC(nvrtcGetProgramLogSize)(program, size);
}

int hiprtcGetProgramLog(nvrtcProgram program, char *log) { return NVRTC(nvrtcGetProgramLog)(program, log); }

int hiprtcGetCodeSize(nvrtcProgram program, size_t *size) { return NVRTC(nvrtcGetPTXSize)(program, size); }

int hiprtcGetCode(nvrtcProgram program, char *code) { return NVRTC(nvrtcGetPTX)(program, code); }

int hiprtcDestroyProgram(nvrtcProgram *program) { return NVRTC(nvrtcDestroyProgram)(program); }
