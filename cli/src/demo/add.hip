// words[i] += amount, with a thread for each word
extern "C" __global__ void add(unsigned *words, unsigned amount) {
    words[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}
