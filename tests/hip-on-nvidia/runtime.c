// The HIP runtime over CUDA's: AMD's own inline translation, compiled as exported functions.

#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// CUDA 12 removed texture references, which the header still translates.
#define cudaBindTexture(...) cudaErrorNotSupported
#define cudaBindTexture2D(...) cudaErrorNotSupported
#define cudaGetTextureAlignmentOffset(...) cudaErrorNotSupported

#define __HIP_PLATFORM_NVIDIA__
#define inline
#define static
#define hipDeviceGetAttribute translated_attribute
#define hipGetDevice translated_device
#define hipHostMalloc translated_host_malloc
#define hipRuntimeGetVersion translated_version
#include <hip/hip_runtime_api.h>
#undef inline
#undef static
#undef hipDeviceGetAttribute
#undef hipGetDevice
#undef hipHostMalloc
#undef hipRuntimeGetVersion

enum { WALL_CLOCK_RATE = 10017, GLOBAL_TIMER_KILOHERTZ = 1000000, AMD_HOST_MALLOC_COHERENT = 0x40000000 };

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    if ((int)attribute != WALL_CLOCK_RATE) return translated_attribute(value, attribute, device);
    *value = GLOBAL_TIMER_KILOHERTZ;
    return hipSuccess;
}

// Modules and copies translate to CUDA's driver, which needs a context where HIP needs only a device.
hipError_t hipGetDevice(int *device) {
    CUcontext context = NULL;
    hipError_t status = translated_device(device);
    cuCtxGetCurrent(&context);
    return status == hipSuccess && !context ? hipSetDevice(*device) : status;
}

// Programs built for AMD pass its value of hipHostMallocCoherent. CUDA's pinned memory always is.
hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned flags) {
    return translated_host_malloc(memory, bytes, flags & ~AMD_HOST_MALLOC_COHERENT);
}

hipError_t hipRuntimeGetVersion(int *version) {
    // ROCm 6.3, so that the backend uses all of its optional calls.
    *version = 60300000;
    return hipSuccess;
}

// The header lacks the rest. The two runtimes give these calls' errors the same numbers.

int hipGetStreamDeviceId(hipStream_t stream) {
    CUcontext context;
    CUdevice device = -1;
    if (cuStreamGetCtx(stream, &context) == CUDA_SUCCESS && cuCtxPushCurrent(context) == CUDA_SUCCESS) {
        cuCtxGetDevice(&device);
        cuCtxPopCurrent(&context);
    }
    return device;
}

int hipThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    return cudaThreadExchangeStreamCaptureMode(mode);
}

int hipStreamIsCapturing(hipStream_t stream, enum cudaStreamCaptureStatus *status) {
    return cudaStreamIsCapturing(stream, status);
}
