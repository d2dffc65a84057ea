// What CUDA provides to a kernel, for a host compiler. A thread is one call of the entry point.

#define __CUDACC__
#define __global__
#define __device__
#define __shared__ static thread_local
#define __forceinline__ inline

static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;

extern "C" void become(unsigned block, unsigned size, unsigned thread) {
    blockIdx.x = block, blockDim.x = size, threadIdx.x = thread;
}

#define fabsf __builtin_fabsf
#define fmaxf __builtin_fmaxf
#define sqrtf __builtin_sqrtf
#define expf __builtin_expf
#define logf __builtin_logf
#define __int_as_float(bits) __builtin_bit_cast(float, int(bits))
