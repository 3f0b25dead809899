/* 256 blocks at once, bitsliced, with AVX2. Needs -mavx2. */
#define BLOCKS 256
#include "avx2.h"

#include "many_blocks.h"
