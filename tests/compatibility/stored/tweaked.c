#define TARGET_TWEAK_SIZE 16
#include "fantomlab.h"

void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16], const uint8_t tweak[16])
{
    for (int share = 0; share < SHARES; share++)
        for (int i = 0; i < 16; i++)
            out[share][i] = in[share][i] ^ key[share][i] ^ (share ? 0 : tweak[i]);
}
