/* Makes `word` a vector of VECTOR_SIZE bytes. An instruction set's header then defines, each
 * acting within lanes of 16 bytes as x86's instructions do:
 *   shuffle(table, indices)                          for indices below 16;
 *   interleave_low(a, b), interleave_high(a, b)      of bytes;
 *   struct byte_l_box, BYTE_L_BOX_OF(L) and l_bytes  the L-box, on rows whose low and high bytes
 *                                                    are in two vectors. */
#include <stdint.h>

typedef uint8_t byte_vector __attribute__((vector_size(VECTOR_SIZE)));
typedef byte_vector unaligned_vector __attribute__((aligned(1), may_alias));

#define WORD byte_vector
#include "../ciphers/fantomas/design.h"

/* Only once a loop is unrolled can the vectors that it indexes stay in registers. */
#define UNROLLED(i, n) _Pragma("GCC unroll 64") for (unsigned i = 0; i < (n); i++)
#define ROLLED(i, n) _Pragma("GCC unroll 1") for (unsigned i = 0; i < (n); i++)

FANTOMLAB_INLINE word splat(uint8_t byte) { return (word){0} + byte; }

/* A list with one entry for each byte of a vector. */
#if VECTOR_SIZE == 16
#define EACH_POSITION(f, a) EACH_16(f, a, 0)
#elif VECTOR_SIZE == 32
#define EACH_POSITION(f, a) EACH_16(f, a, 0), EACH_16(f, a, 16)
#else
#define EACH_POSITION(f, a) \
    EACH_16(f, a, 0), EACH_16(f, a, 16), EACH_16(f, a, 32), EACH_16(f, a, 48)
#endif
