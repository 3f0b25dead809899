/* For many_blocks.h: a slice holds one byte of every block. Loops are unrolled, so that as much of
 * the state as fits stays in registers. bit_slices.h says what each function is for. */

#define EACH_STEP UNROLLED

FANTOMLAB_INLINE word slice_of(const uint8_t *bytes, unsigned i) { return splat(bytes[i]); }

FANTOMLAB_INLINE word constant_slice(const uint16_t *row, unsigned i)
{
    return slice_of((const uint8_t *)row, i);
}

FANTOMLAB_INLINE void transpose_bits(word x[1]) { (void)x; }

FANTOMLAB_INLINE word zero_parts(word x) { return (word)(x == 0); }

FANTOMLAB_INLINE void l_row(word image[2], const word row[2], bool inverse)
{
    image[0] = row[0], image[1] = row[1];
    l_bytes(&image[0], &image[1], inverse ? &l_inverse : &l_forward);
}
