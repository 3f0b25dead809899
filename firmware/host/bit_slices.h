/* For many_blocks.h: a slice holds one bit of every block. The state lives in memory, and passes
 * through the registers a column or a row at a time. */

#define EACH_STEP ROLLED

/* Slice i of a block that is repeated. */
FANTOMLAB_INLINE word slice_of(const uint8_t *bytes, unsigned i)
{
    typedef int32_t quads __attribute__((vector_size(VECTOR_SIZE)));
    return (word)((quads){0} - (bytes[i / 8] >> i % 8 & 1));
}

/* As slice_of, but faster by a look-up, which only a public row may index. */
FANTOMLAB_INLINE word constant_slice(const uint16_t *row, unsigned i)
{
#define ALL_BITS(bit, n) (bit ? 0xFF : 0)
    static const word slices[2] = {{EACH_POSITION(ALL_BITS, 0)}, {EACH_POSITION(ALL_BITS, 1)}};
    return slices[*row >> i & 1];
}

/* From one byte of eight groups to its eight slices, and back: in every byte, bit j of x[i]
 * changes places with bit i of x[j]. */
FANTOMLAB_INLINE void transpose_bits(word x[8])
{
    typedef uint16_t pairs __attribute__((vector_size(VECTOR_SIZE)));
    static const uint8_t lower_bits[3] = {0x55, 0x33, 0x0F};
    UNROLLED(pass, 3) {
        unsigned step = 1u << pass;
        UNROLLED(i, 8) {
            if (i & step)
                continue;
            word change = ((word)((pairs)x[i] >> step) ^ x[i + step]) & lower_bits[pass];
            x[i] ^= (word)((pairs)change << step);
            x[i + step] ^= change;
        }
    }
}

/* Ones for the blocks whose part of the slice is zero. */
FANTOMLAB_INLINE word zero_parts(word x) { return ~x; }

/* The L-box in place, so that it needs no register beyond the row's 16. A step 0xAB adds bit B to
 * bit A; after the last, bit i of the image is bit l_order[i]. This is a Gaussian elimination of
 * the matrix by rows and columns, whose steps a beam search chose to keep the matrix sparse. */
#ifdef LS_ROBIN
static const uint8_t l_steps[] = {
    0x07, 0x50, 0x20, 0x1D, 0xD9, 0x78, 0xC8, 0xEA, 0xEC, 0x0C, 0x71, 0x4F, 0xFB,
    0x91, 0x67, 0x2E, 0xDE, 0xFE, 0x8B, 0x8A, 0xA2, 0x14, 0x83, 0x86, 0x89, 0x85,
    0x30, 0x40, 0x3D, 0x90, 0x5D, 0x70, 0xCD, 0xCF, 0x1A, 0xB4, 0x47, 0xA7, 0xA3,
    0x5F, 0xF6, 0x7F, 0xF1, 0x01, 0xEC, 0xDA, 0x45, 0xC4, 0xE8, 0x0E, 0x61, 0x18,
};
static const uint8_t l_order[16] = {1, 7, 5, 11, 3, 2, 9, 0, 14, 6, 12, 13, 8, 15, 4, 10};
#else
static const uint8_t l_steps[] = {
    0x10, 0x07, 0xAE, 0x1A, 0x83, 0xC8, 0xDB, 0xEB, 0x0E, 0x3A, 0x64, 0x49, 0xB7,
    0x61, 0xB8, 0x21, 0xA2, 0xF1, 0x01, 0xC1, 0xE3, 0xE9, 0x8F, 0x80, 0xEA, 0x51,
    0x96, 0xA6, 0xD1, 0xB4, 0xEF, 0xAD, 0x7D, 0x40, 0x05, 0xE0, 0x24, 0x3C, 0xD3,
    0x63, 0xFD, 0x4A, 0x34, 0x3E, 0x0B, 0xD8, 0x1B, 0xBE, 0x56, 0x60, 0x32, 0x13,
};
static const uint8_t l_order[16] = {1, 11, 2, 13, 10, 4, 8, 5, 14, 9, 12, 7, 0, 15, 3, 6};
#endif

FANTOMLAB_INLINE void l_row(word image[16], const word row[16], bool inverse)
{
    word x[16];
    UNROLLED(i, 16)
        x[inverse ? l_order[i] : i] = row[i];
    UNROLLED(i, sizeof l_steps) {
        unsigned step = l_steps[inverse ? sizeof l_steps - 1 - i : i];
        x[step / 16] ^= x[step % 16];
    }
    UNROLLED(i, 16)
        image[i] = x[inverse ? i : l_order[i]];
}
