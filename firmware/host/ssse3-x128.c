/* 128 blocks at once, bitsliced, with SSSE3. */
#define BLOCKS 128
#include "ssse3.h"

#include "many_blocks.h"
