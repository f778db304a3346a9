// What CUDA C and OpenCL C spell differently. Neither may fuse a product and a sum unasked: CUDA is told by --fmad=false.

#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
typedef long i64;
typedef ulong u64;
#define KERNEL __kernel void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define SHARED_POINTER __local
#define GROUP ((i64)get_group_id(0))
#define THREAD ((int)get_local_id(0))
#define WAIT_FOR_GROUP() barrier(CLK_LOCAL_MEM_FENCE)
#define double_bits as_ulong
#define double_of_bits as_double
#define float_bits as_uint
#define float_of_bits as_float
FUNCTION float half_at(GLOBAL const unsigned short *x, i64 index) { return vload_half(index, (GLOBAL const half *)x); }
#else
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void
#define FUNCTION static __device__ inline
#define GLOBAL
#define SHARED __shared__
#define SHARED_POINTER
#define GROUP ((i64)blockIdx.x)
#define THREAD ((int)threadIdx.x)
#define WAIT_FOR_GROUP() __syncthreads()
#define double_bits(x) ((u64)__double_as_longlong(x))
#define double_of_bits(x) __longlong_as_double((i64)(x))
#define float_bits __float_as_uint
#define float_of_bits __uint_as_float
FUNCTION float half_at(const unsigned short *x, i64 index) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x[index]));
    return wide;
}
#endif

#define HIDDEN float_of_bits(0xff800000u)
