static __device__ void spin_for(unsigned long long nanos) {
    unsigned long long start = 0, now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanos);
}

extern "C" __global__ void spin() { spin_for(2000); }

// A dependent launch. Its first part can run beside the kernel before it.
extern "C" __global__ void dependent() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    spin_for(10000);
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    spin_for(10000);
}
