// The kernels that compare.py and tune.py time.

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

// Any square matrices, in blocks of TILE by TILE threads. Each thread makes WORK by WORK products.
template <int TILE, int WORK>
__global__ void __launch_bounds__(TILE * TILE) tiled(const float *a, const float *b, float *product, unsigned side) {
    __shared__ float a_tile[TILE * WORK][TILE], b_tile[TILE][TILE * WORK];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned row = blockIdx.y * TILE * WORK + y, column = blockIdx.x * TILE * WORK + x;
    float sums[WORK][WORK] = {};
    for (unsigned tile = 0; tile < side; tile += TILE) {
        for (unsigned i = 0; i < TILE * WORK; i += TILE) {
            a_tile[y + i][x] = row + i < side && tile + x < side ? a[(row + i) * side + tile + x] : 0;
            b_tile[y][x + i] = tile + y < side && column + i < side ? b[(tile + y) * side + column + i] : 0;
        }
        __syncthreads();
        for (unsigned k = 0; k < TILE; k++)
            for (unsigned i = 0; i < WORK; i++)
                for (unsigned j = 0; j < WORK; j++) sums[i][j] += a_tile[y + i * TILE][k] * b_tile[k][x + j * TILE];
        __syncthreads();
    }
    for (unsigned i = 0; i < WORK; i++)
        for (unsigned j = 0; j < WORK; j++)
            if (row + i * TILE < side && column + j * TILE < side)
                product[(row + i * TILE) * side + column + j * TILE] = sums[i][j];
}

#define TILED(TILE, WORK) template __global__ void tiled<TILE, WORK>(const float *, const float *, float *, unsigned);
#define EACH_WORK(TILE) TILED(TILE, 1) TILED(TILE, 2) TILED(TILE, 3) TILED(TILE, 4)
EACH_WORK(4) EACH_WORK(8) EACH_WORK(16) EACH_WORK(24) EACH_WORK(32)
