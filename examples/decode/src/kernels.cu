// The small kernels of a decode step. The program defines HIDDEN, HEAD_SIZE, WINDOW, MLP and VOCABULARY.

// Half precision, without the toolkit's headers.
typedef unsigned short half;

static __device__ float widen(half value) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
}

static __device__ half narrow(float value) {
    half result = 0;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
}

static __device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

// Values from -scale to scale, which stand in for trained weights.
extern "C" __global__ void randomize(half *values, unsigned seed, float scale) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, hash = i + seed * 0x9e3779b9u;
    for (int round = 0; round < 3; round++) hash = (hash ^ (hash >> 15)) * 0x2c1b3c6du;
    values[i] = narrow((hash / 2147483648.0f - 1) * scale);
}

// `state` holds the latest token, and its position.
extern "C" __global__ void embed(const half *table, const unsigned *state, half *hidden) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    hidden[i] = table[state[0] * HIDDEN + i];
}

// One block of 1,024 threads.
extern "C" __global__ void rms_norm(const half *hidden, half *normed) {
    __shared__ float sums[32];
    float squares = 0;
    for (unsigned i = threadIdx.x; i < HIDDEN; i += 1024) squares += widen(hidden[i]) * widen(hidden[i]);
    squares = warp_sum(squares);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = squares;
    __syncthreads();
    float scale = rsqrtf(warp_sum(sums[threadIdx.x % 32]) / HIDDEN + 1e-5f);
    for (unsigned i = threadIdx.x; i < HIDDEN; i += 1024) normed[i] = narrow(widen(hidden[i]) * scale);
}

// Rotates the query and the key by their position, and puts the key and the value in the cache, over
// the oldest. A thread for each pair of elements.
extern "C" __global__ void rotate_and_cache(half *qkv, const unsigned *state, half *cache) {
    unsigned i = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    float angle = state[1] * __powf(1e4f, -float(i % HEAD_SIZE) / HEAD_SIZE);
    float sine = __sinf(angle), cosine = __cosf(angle);
    for (unsigned at = i; at < 2 * HIDDEN; at += HIDDEN) {
        float x = widen(qkv[at]), y = widen(qkv[at + 1]);
        qkv[at] = narrow(x * cosine - y * sine);
        qkv[at + 1] = narrow(x * sine + y * cosine);
    }
    half *slot = cache + state[1] % WINDOW * 2 * HIDDEN;
    for (unsigned at = i; at < 2 * HIDDEN; at += HIDDEN) {
        slot[at] = qkv[HIDDEN + at];
        slot[at + 1] = qkv[HIDDEN + at + 1];
    }
}

// A block of 32 warps for each head. A warp takes one position at a time.
extern "C" __global__ void attend(const half *query, const half *cache, half *attended) {
    __shared__ float scores[WINDOW], parts[32][HEAD_SIZE];
    unsigned head = blockIdx.x * HEAD_SIZE, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const half *keys = cache + head, *values = keys + HIDDEN;
    for (unsigned position = warp; position < WINDOW; position += 32) {
        float score = 0;
        for (unsigned i = lane; i < HEAD_SIZE; i += 32)
            score += widen(query[head + i]) * widen(keys[position * 2 * HIDDEN + i]);
        score = warp_sum(score) * rsqrtf(HEAD_SIZE);
        if (lane == 0) scores[position] = score;
    }
    __syncthreads();

    float top = scores[0], total = 0;
    for (unsigned position = lane; position < WINDOW; position += 32) top = fmaxf(top, scores[position]);
    for (int distance = 16; distance > 0; distance /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
    for (unsigned position = lane; position < WINDOW; position += 32) total += __expf(scores[position] - top);
    total = warp_sum(total);
    for (unsigned i = lane; i < HEAD_SIZE; i += 32) {
        float part = 0;
        for (unsigned position = warp; position < WINDOW; position += 32)
            part += __expf(scores[position] - top) * widen(values[position * 2 * HIDDEN + i]);
        parts[warp][i] = part / total;
    }
    __syncthreads();

    if (threadIdx.x >= HEAD_SIZE) return;
    float sum = 0;
    for (unsigned each = 0; each < 32; each++) sum += parts[each][threadIdx.x];
    attended[head + threadIdx.x] = narrow(sum);
}

extern "C" __global__ void silu_and_multiply(const half *gate_and_up, half *activated) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float gate = widen(gate_and_up[i]);
    activated[i] = narrow(gate / (1 + __expf(-gate)) * widen(gate_and_up[MLP + i]));
}

// Makes the likeliest token the latest. One block of 1,024 threads.
extern "C" __global__ void choose_token(const half *logits, unsigned *state) {
    __shared__ unsigned best[1024];
    unsigned mine = threadIdx.x;
    for (unsigned token = threadIdx.x; token < VOCABULARY; token += 1024)
        if (widen(logits[token]) > widen(logits[mine])) mine = token;
    best[threadIdx.x] = mine;
    for (unsigned distance = 512; distance > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x < distance && widen(logits[best[threadIdx.x + distance]]) > widen(logits[best[threadIdx.x]]))
            best[threadIdx.x] = best[threadIdx.x + distance];
    }
    if (threadIdx.x == 0) {
        state[0] = best[0];
        state[1]++;
    }
}
