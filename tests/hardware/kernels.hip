extern "C" __global__ void add(unsigned *words, unsigned amount) {
    words[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

extern "C" __global__ void idle() {}
