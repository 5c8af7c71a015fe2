// The kernels that `gputick_core::backend::graph` describes. A tick is one of `wall_clock64`.

typedef unsigned long long u64;

// Makes the entry of the stamp that comes `further` after the one that the arguments are for.
static __device__ void append(volatile u64 *ring, u64 *all_runs, u64 *own_runs, volatile u64 *own_words,
                              u64 first_run, u64 settings, u64 further, u64 now) {
    u64 entry_bits = settings >> 24 & 0xff, index = (settings & 0xffffff) + further;
    atomicMax(own_runs + further, first_run);
    u64 position = atomicAdd(all_runs, 1ull), run = atomicAdd(own_runs + further, 1ull);
    u64 lap = (position >> entry_bits) + 1, low_lap = lap & 0xff;
    volatile u64 *entry = ring + 4 * (position & ((1ull << entry_bits) - 1));
    // AMD's GPUs give a launch no id, so those bits stay zero.
    entry[0] = lap << 44 | index << 24;
    entry[1] = run << 8 | low_lap;
    own_words[2 * further] = run + 1;
    entry[2] = now << 8 | low_lap;
    __threadfence_system();
}

extern "C" __global__ void gputick_plain_stamp(volatile u64 *ring, u64 *all_runs, u64 *own_runs,
                                               volatile u64 *own_words, u64 first_run, u64 settings) {
    append(ring, all_runs, own_runs, own_words, first_run, settings, 0, wall_clock64());
}

extern "C" __global__ void gputick_deferred_stamp(volatile u64 *ring, u64 *all_runs, u64 *own_runs,
                                                  volatile u64 *own_words, u64 first_run, u64 settings) {
    own_words[1] = wall_clock64();
    __threadfence_system();
}

extern "C" __global__ void gputick_publishing_stamp(volatile u64 *ring, u64 *all_runs, u64 *own_runs,
                                                    volatile u64 *own_words, u64 first_run, u64 settings) {
    u64 further = (u64)blockIdx.x * blockDim.x + threadIdx.x;
    if (further >= settings >> 32) return;
    append(ring, all_runs, own_runs, own_words, first_run, settings, further, own_words[2 * further + 1]);
}

extern "C" __global__ void gputick_read_clock(volatile u64 *header) {
    u64 before = wall_clock64(), now;
    do now = wall_clock64();
    while (now == before);
    header[1] = now - before;
    __threadfence_system();
    header[0] = now;
    __threadfence_system();
}
