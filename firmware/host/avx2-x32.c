/* 32 blocks at once, with AVX2. Needs -mavx2. */
#define BLOCKS 32
#include "avx2.h"

#include "many_blocks.h"
