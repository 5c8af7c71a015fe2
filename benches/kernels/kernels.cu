// The kernels that compare.py times.

static __device__ unsigned long long now() {
    unsigned long long nanos;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanos));
    return nanos;
}

extern "C" __global__ void empty() {}

// Runs for `nanos`, and reports how long it was by its own clock.
extern "C" __global__ void spin(unsigned long long *measured, unsigned long long nanos) {
    unsigned long long start = now(), spent;
    do spent = now() - start;
    while (spent < nanos);
    *measured = spent;
}

extern "C" __global__ void vector_add(const float *a, const float *b, float *sum, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) sum[i] = a[i] + b[i];
}

// One sum for each block of 256 threads.
extern "C" __global__ void reduce(const float *values, float *sums, unsigned count) {
    __shared__ float partial[256];
    float sum = 0;
    for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256) sum += values[i];
    partial[threadIdx.x] = sum;
    for (unsigned half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

// Square matrices whose side is a multiple of 16, in blocks of 16 by 16 threads.
extern "C" __global__ void matmul(const float *a, const float *b, float *product, unsigned side) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    unsigned x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (unsigned tile = 0; tile < side; tile += 16) {
        a_tile[y][x] = a[row * side + tile + x];
        b_tile[y][x] = b[(tile + y) * side + column];
        __syncthreads();
        for (unsigned k = 0; k < 16; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    product[row * side + column] = sum;
}

// Empties the L2 cache as gputick does, by reading 16 bytes a thread.
extern "C" __global__ void evict(const ulonglong2 *scratch) {
    [[maybe_unused]] unsigned long long low, high;
    const ulonglong2 *mine = scratch + blockIdx.x * blockDim.x + threadIdx.x;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(mine));
}
