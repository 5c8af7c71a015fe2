// The kernels that `gputick_driver::Vendor::ability_source` describes. A tick is one of `wall_clock64`.

typedef unsigned long long u64;

static __device__ u64 now() { return wall_clock64(); }

// What an early ROCm reads on a GPU whose clock it does not know. Waiting on it would never end.
static constexpr u64 NO_CLOCK = ~0ull;

extern "C" __global__ void gputick_spin(u64 ticks) {
    if (ticks == 0) return;
    u64 start = now();
    while (start != NO_CLOCK && now() - start < ticks) {}
}

extern "C" __global__ void gputick_gate(volatile u64 *slot, u64 ticket, u64 ticks) {
    u64 start = now();
    for (;;) {
        // The clock is read first, so that a gate opened in time is never called late.
        u64 spent = now() - start;
        if (slot[0] >= ticket) return;
        if (spent >= ticks || start == NO_CLOCK) break;
    }
    slot[1] = ticket;
    __threadfence_system();
}

extern "C" __global__ void gputick_flush(u64 *address) {
    u64 *mine = address + 2 * ((u64)blockIdx.x * blockDim.x + threadIdx.x);
    // A volatile read can pass the cache by. An unlikely write keeps these plain reads in the code.
    if ((mine[0] ^ mine[1]) == 0x9e3779b97f4a7c15ull) mine[0] = 0;
}
