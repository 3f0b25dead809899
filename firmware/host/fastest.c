/* The fastest constant-time variant that the processor supports, chosen at run time.
 *
 * Compile this file with no instruction-set flag. Link it with ct-parity-x4.c built with
 * -DLS_PREFIX=ls_portable; and on x86-64 ssse3-x16.c, ssse3-x128.c, avx2-x32.c, avx2-x256.c and
 * gfni-x64.c as ls_ssse3, ls_ssse3_bits, ls_avx2, ls_avx2_bits and ls_gfni, or on 64-bit ARM
 * neon-x16.c as ls_neon. */
#include "../ciphers/fantomas/design.h"
#include "cpu.h"
#include "find_key.h"

LS_DECLARE(ls_portable);

static size_t ls_portable_find_key(const uint8_t *keys, size_t count, const uint8_t plaintext[16],
                                   const uint8_t ciphertext[16])
{
    return find_key_one_by_one(ls_portable_encrypt, keys, 0, count, plaintext, ciphertext);
}

#define DECLARE(prefix) LS_DECLARE(prefix); LS_DECLARE_FIND_KEY(prefix)

#ifdef __x86_64__
DECLARE(ls_ssse3);
DECLARE(ls_ssse3_bits);
DECLARE(ls_avx2);
DECLARE(ls_avx2_bits);
DECLARE(ls_gfni);

/* CPUID takes microseconds in a virtual machine. Threads that race store the same value. */
static bool has(unsigned feature)
{
    static unsigned features;
    if (!__atomic_load_n(&features, __ATOMIC_RELAXED))
        __atomic_store_n(&features, cpu_features() | 1u << 31, __ATOMIC_RELAXED);
    return __atomic_load_n(&features, __ATOMIC_RELAXED) & feature;
}

#define CHOOSE(name, avx2, ssse3)      \
    (has(HAS_GFNI)    ? ls_gfni_##name \
     : has(HAS_AVX2)  ? avx2##_##name  \
     : has(HAS_SSSE3) ? ssse3##_##name \
                      : ls_portable_##name)
#define FASTEST(name) CHOOSE(name, ls_avx2, ls_ssse3)
#define FASTEST_IN_BULK(name) CHOOSE(name, ls_avx2_bits, ls_ssse3_bits)
#elif defined __aarch64__
DECLARE(ls_neon);
#define FASTEST(name) (cpu_features() & HAS_NEON ? ls_neon_##name : ls_portable_##name)
#else
#define FASTEST(name) ls_portable_##name
#endif

#ifndef FASTEST_IN_BULK
#define FASTEST_IN_BULK FASTEST
#endif

/* The bitsliced variants pay only on full batches. They get that much, and the others the rest. */
enum { BULK_BLOCKS = 256, BULK_SIZE = 16 * BULK_BLOCKS };

DECLARE(target);

void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    FASTEST(encrypt)(out, in, key);
}

void target_decrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    FASTEST(decrypt)(out, in, key);
}

bool target_cbc_encrypt(uint8_t *out, const uint8_t *in, size_t size, uint8_t iv[16],
                        const uint8_t *key)
{
    return FASTEST(cbc_encrypt)(out, in, size, iv, key);
}

bool target_cbc_decrypt(uint8_t *out, const uint8_t *in, size_t size, uint8_t iv[16],
                        const uint8_t *key)
{
    if (size % 16)
        return false;
    size_t bulk = size - size % BULK_SIZE;
    if (bulk)
        FASTEST_IN_BULK(cbc_decrypt)(out, in, bulk, iv, key);
    return FASTEST(cbc_decrypt)(out + bulk, in + bulk, size - bulk, iv, key);
}

void target_ctr(uint8_t *out, const uint8_t *in, size_t size, uint8_t counter[16],
                const uint8_t *key)
{
    size_t bulk = size - size % BULK_SIZE;
    if (bulk)
        FASTEST_IN_BULK(ctr)(out, in, bulk, counter, key);
    FASTEST(ctr)(out + bulk, in + bulk, size - bulk, counter, key);
}

size_t target_find_key(const uint8_t *keys, size_t count, const uint8_t plaintext[16],
                       const uint8_t ciphertext[16])
{
    size_t bulk = count - count % BULK_BLOCKS;
    size_t found = bulk ? FASTEST_IN_BULK(find_key)(keys, bulk, plaintext, ciphertext) : 0;
    if (found < bulk)
        return found;
    return bulk + FASTEST(find_key)(keys + 16 * bulk, count - bulk, plaintext, ciphertext);
}
