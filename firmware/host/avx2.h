/* AVX2, as vector.h describes. Needs -mavx2. */
#include <immintrin.h>

#define VECTOR_SIZE 32
#include "vector.h"

#define shuffle(table, indices) ((word)_mm256_shuffle_epi8((__m256i)(table), (__m256i)(indices)))
#define interleave_low(a, b) ((word)_mm256_unpacklo_epi8((__m256i)(a), (__m256i)(b)))
#define interleave_high(a, b) ((word)_mm256_unpackhi_epi8((__m256i)(a), (__m256i)(b)))

#include "l_shuffle.h"
