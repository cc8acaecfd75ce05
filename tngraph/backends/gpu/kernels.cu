// Contractions of operands with any strides. The loader defines the element type T and its
// real type R. A step is described by a table of 64-bit integers:
// three spans, the ends of three nests of loops, then the loops as (length, a, b, out) strides.
#include <cupy/complex.cuh>

typedef ELEMENT T;
typedef REAL R;
typedef long long Long;
#define THREADS 256

struct Offsets { Long a, b, out; };

__device__ inline Offsets locate(const Long* step, int nest, Long position) {
    const Long* loop = step + 6 + 4 * (nest ? step[2 + nest] : 0);
    const Long* end = step + 6 + 4 * step[3 + nest];
    Offsets found = {0, 0, 0};
    for (; loop < end; loop += 4) {
        // 32-bit division is several times faster, and nearly always enough.
        Long rest = (position | loop[0]) >> 32 ? position / loop[0] : (unsigned)position / (unsigned)loop[0];
        Long digit = position - rest * loop[0];
        found.a += digit * loop[1];
        found.b += digit * loop[2];
        found.out += digit * loop[3];
        position = rest;
    }
    return found;
}

// A thread to an entry of the result. Nests: across the threads, along which each walks, summed.
extern "C" __global__ void __launch_bounds__(THREADS)
spread(const Long* __restrict__ step, const T* __restrict__ a, const T* __restrict__ b,
       T* __restrict__ out, Long walk) {
    __shared__ Offsets along[64];
    __shared__ Long in_a[THREADS], in_b[THREADS];
    const Long lanes = step[0], depth = step[2];
    const Long walks = (step[1] + walk - 1) / walk;
    const Long lane = blockIdx.x / walks * THREADS + threadIdx.x, first = blockIdx.x % walks * walk;
    const int count = min(walk, step[1] - first);
    const Offsets own = locate(step, 0, lane < lanes ? lane : 0);
    if (threadIdx.x < count) along[threadIdx.x] = locate(step, 1, first + threadIdx.x);
    for (Long start = 0; start < depth; start += THREADS) {
        const int terms = min((Long)THREADS, depth - start);
        if (threadIdx.x < terms) {
            const Offsets term = locate(step, 2, start + threadIdx.x);
            in_a[threadIdx.x] = term.a;
            in_b[threadIdx.x] = term.b;
        }
        __syncthreads();
        // Four entries at a time, so that enough loads are in flight.
        for (int at = 0; at < count && lane < lanes; at += 4) {
            const T *left[4], *right[4];
            T sum[4];
            #pragma unroll
            for (int i = 0; i < 4; i++) {
                const Offsets place = along[min(at + i, count - 1)];
                left[i] = a + own.a + place.a;
                right[i] = b + own.b + place.b;
                sum[i] = T(0);
            }
            #pragma unroll 2
            for (int k = 0; k < terms; k++) {
                #pragma unroll
                for (int i = 0; i < 4; i++)
                    sum[i] += b ? T(left[i][in_a[k]] * right[i][in_b[k]]) : left[i][in_a[k]];
            }
            #pragma unroll
            for (int i = 0; i < 4; i++) {
                if (at + i >= count) break;
                T* target = out + own.out + along[at + i].out;
                *target = start ? T(*target + sum[i]) : sum[i];
            }
        }
        __syncthreads();
    }
}

// A block to an entry of the result, for long sums with few results.
extern "C" __global__ void __launch_bounds__(THREADS)
gather(const Long* __restrict__ step, const T* __restrict__ a, const T* __restrict__ b,
       T* __restrict__ out, Long) {
    __shared__ __align__(16) char space[THREADS * sizeof(T)];
    T* sums = (T*)space;
    const Offsets own = locate(step, 0, blockIdx.x);
    T sum = T(0);
    for (Long k = threadIdx.x; k < step[2]; k += THREADS) {
        const Offsets term = locate(step, 2, k);
        sum += b ? T(a[own.a + term.a] * b[own.b + term.b]) : a[own.a + term.a];
    }
    sums[threadIdx.x] = sum;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[own.out] = sums[0];
}

// Magnitudes keep their order as unsigned integers. The report starts at zero, so it holds the
// complement of the smallest until `finish` has run.
extern "C" __global__ void measure(const R* values, Long count, unsigned long long* report) {
    unsigned long long most = 0, least = 0;
    for (Long at = blockIdx.x * (Long)THREADS + threadIdx.x; at < count; at += gridDim.x * (Long)THREADS) {
        const unsigned long long bits = __double_as_longlong(fabs((double)values[at]));
        most = max(most, bits);
        least = max(least, bits ? ~bits : 0);
    }
    for (int half = 16; half; half /= 2) {
        most = max(most, __shfl_down_sync(~0u, most, half));
        least = max(least, __shfl_down_sync(~0u, least, half));
    }
    if (threadIdx.x % 32 == 0) {
        atomicMax(report, least);
        atomicMax(report + 1, most);
    }
}

extern "C" __global__ void finish(R* values, Long count, double* report, Long drift, Long reach) {
    int shift = 0;
    if (isfinite(report[1])) frexp(report[1], &shift);
    shift = abs(shift) > drift ? max(min((Long)shift, reach), -reach) : 0;
    const R factor = ldexp(1.0, -shift);
    for (Long at = blockIdx.x * (Long)THREADS + threadIdx.x; shift && at < count; at += gridDim.x * (Long)THREADS)
        values[at] *= factor;
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        const Long least = __double_as_longlong(report[0]);
        report[0] = __longlong_as_double(least ? ~least : 0x7ff0000000000000LL);
        report[2] = shift;
    }
}
