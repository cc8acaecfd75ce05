// A grouped product in one launch: a block of threads to each tile of each product of matrices.
// The loader defines the element type T. Its tables are of 64-bit integers.
#include <cupy/complex.cuh>

typedef ELEMENT T;
typedef long long Long;
#define SIDE 16  // a block's threads form a square
#define EACH 2   // and each has a square of entries
#define TILE (SIDE * EACH)

struct Product { Long rows, columns, depth, a, a_row, a_depth, b, b_depth, b_column, out; };
struct Tile { Long product, row, column; };

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
grouped(const Product* __restrict__ products, const Tile* __restrict__ tiles,
        const T* __restrict__ a, const T* __restrict__ b, T* __restrict__ out) {
    // Bytes, since shared memory may have no constructor. A row's spare entry parts the banks.
    __shared__ __align__(16) char space[2 * SIDE * (TILE + 1) * sizeof(T)];
    T (*left)[TILE + 1] = (T (*)[TILE + 1])space, (*right)[TILE + 1] = left + SIDE;
    const Tile tile = tiles[blockIdx.x];
    const Product own = products[tile.product];
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    T sums[EACH][EACH];
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) sums[i][j] = T(0);
    for (Long start = 0; start < own.depth; start += SIDE) {
        for (int i = 0; i < EACH; i++) {
            const Long row = tile.row + y + SIDE * i, column = tile.column + x + SIDE * i;
            const bool in_a = row < own.rows && start + x < own.depth;
            const bool in_b = column < own.columns && start + y < own.depth;
            left[x][y + SIDE * i] = in_a ? a[own.a + row * own.a_row + (start + x) * own.a_depth] : T(0);
            right[y][x + SIDE * i] = in_b ? b[own.b + (start + y) * own.b_depth + column * own.b_column] : T(0);
        }
        __syncthreads();
        for (int k = 0; k < SIDE; k++)
            for (int i = 0; i < EACH; i++)
                for (int j = 0; j < EACH; j++)
                    sums[i][j] += left[k][y + SIDE * i] * right[k][x + SIDE * j];
        __syncthreads();
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) {
            const Long row = tile.row + y + SIDE * i, column = tile.column + x + SIDE * j;
            if (row < own.rows && column < own.columns)
                out[own.out + row * own.columns + column] = sums[i][j];
        }
}
