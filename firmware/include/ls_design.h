/* The library interface of every variant of Fantomas and Robin. See docs/reference/host-ciphers.md.
 *
 * Compile one variant's file. It gives Fantomas, or with -DLS_ROBIN Robin; -DLS_STAR selects the
 * dense round constants. Its functions are named target_..., or with -DLS_PREFIX=name name_..., so
 * that several variants can be linked together. LS_DECLARE(name); declares them.
 *
 * Any alignment will do. `out` may be `in`, but must not overlap it otherwise. There is no heap.
 * A masked variant needs -DSHARES=n and a function random_word. Its `key` is n shares of 16 bytes;
 * its modes take and give unshared data. */
#ifndef LS_DESIGN_H
#define LS_DESIGN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* CBC takes whole blocks; otherwise it returns false and writes nothing. CTR takes any size, and
 * counts in one 128-bit big-endian integer, of which a last partial block uses up a value.
 * `iv` and `counter` are left ready for the next call. */
#define LS_DECLARE_MODES(prefix)                                                            \
    bool prefix##_cbc_encrypt(uint8_t *out, const uint8_t *in, size_t size, uint8_t iv[16], \
                              const uint8_t *key);                                          \
    bool prefix##_cbc_decrypt(uint8_t *out, const uint8_t *in, size_t size, uint8_t iv[16], \
                              const uint8_t *key);                                          \
    void prefix##_ctr(uint8_t *out, const uint8_t *in, size_t size, uint8_t counter[16],    \
                      const uint8_t *key)

#define LS_DECLARE(prefix)                                                               \
    void prefix##_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16]); \
    void prefix##_decrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16]); \
    LS_DECLARE_MODES(prefix)

#define LS_DECLARE_MASKED(prefix, shares)                                               \
    void prefix##_encrypt_masked(uint8_t out[shares][16], const uint8_t in[shares][16], \
                                 const uint8_t key[shares][16]);                        \
    void prefix##_decrypt_masked(uint8_t out[shares][16], const uint8_t in[shares][16], \
                                 const uint8_t key[shares][16]);                        \
    LS_DECLARE_MODES(prefix)

/* Only in the multi-block vector variants. The index of the first of `count` keys, 16 bytes each,
 * that takes the plaintext to the ciphertext; `count` if none does. */
#define LS_DECLARE_FIND_KEY(prefix)                                                          \
    size_t prefix##_find_key(const uint8_t *keys, size_t count, const uint8_t plaintext[16], \
                             const uint8_t ciphertext[16])

#endif
