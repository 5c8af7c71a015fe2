// The kernels that `gputick_core::backend::graph` describes. A tick is one of `wall_clock64`.

typedef unsigned long long u64;

extern "C" __global__ void gputick_stamp(volatile u64 *ring, u64 *all_runs, u64 *own_runs,
                                         volatile u64 *own_runs_on_host, u64 first_run, u64 settings) {
    // The kernel ahead has ended before this one begins, so the clock comes first.
    u64 now = wall_clock64();
    u64 entry_bits = settings >> 24 & 0xff, index = settings & 0xffffff;
    atomicMax(own_runs, first_run);
    u64 position = atomicAdd(all_runs, 1ull), run = atomicAdd(own_runs, 1ull);
    u64 lap = (position >> entry_bits) + 1, low_lap = lap & 0xff;
    volatile u64 *entry = ring + 4 * (position & ((1ull << entry_bits) - 1));
    // AMD's GPUs give a launch no id, so those bits stay zero.
    entry[0] = lap << 44 | index << 24;
    entry[1] = run << 8 | low_lap;
    *own_runs_on_host = run + 1;
    entry[2] = now << 8 | low_lap;
    __threadfence_system();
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
