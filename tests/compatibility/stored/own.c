#include "fantomlab.h"

/* Adds the key share by share, and then recombines one byte: a first-order leak. */
void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16])
{
    for (int share = 0; share < SHARES; share++)
        for (int word = 0; word < 4; word++)
            ((uint32_t *)out[share])[word] =
                ((const uint32_t *)in[share])[word] ^ ((const uint32_t *)key[share])[word];
    volatile uint8_t unmasked = out[0][0] ^ out[1][0];
    (void)unmasked;
}
