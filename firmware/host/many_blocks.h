/* Many blocks at once: a vector of the state, a slice, holds the same part of every block. That is
 * a byte if BLOCKS is VECTOR_SIZE, and a bit if it is eight times as large. A lone block goes
 * through one_block.h. */
#include "one_block.h"

/* The slices of a byte, a row and a block. */
enum { PER_BYTE = BLOCKS / VECTOR_SIZE, PER_ROW = 2 * PER_BYTE, SLICES = ROWS * PER_ROW };

/* Both define the same functions, and EACH_STEP, a loop over the whole state. */
#if BLOCKS == VECTOR_SIZE
#include "byte_slices.h"
#else
#include "bit_slices.h"
#endif

/* Of 16 x 16 bytes, in each lane. Each pass rotates the eight bits of a byte's position by one. */
FANTOMLAB_INLINE void transpose(word x[16])
{
    UNROLLED(pass, 4) {
        word y[16];
        UNROLLED(i, 16)
            y[i] = i % 2 ? interleave_high(x[i / 2], x[i / 2 + 8])
                         : interleave_low(x[i / 2], x[i / 2 + 8]);
        UNROLLED(i, 16)
            x[i] = y[i];
    }
}

/* The block that `transpose` puts at byte n of a vector. */
#define BLOCK_AT(lanes, n) ((n) % 16 * lanes + (n) / 16)

/* A group is as many blocks as a vector has bytes. */
FANTOMLAB_INLINE void load_slices(word x[SLICES], const uint8_t *blocks)
{
    EACH_STEP(group, PER_BYTE) {
        word y[16];
        UNROLLED(i, 16)
            y[i] = ((const unaligned_vector *)blocks)[16 * group + i];
        transpose(y);
        UNROLLED(i, 16)
            x[PER_BYTE * i + group] = y[i];
    }
    EACH_STEP(i, 16)
        transpose_bits(x + PER_BYTE * i);
}

/* Adds the blocks of `message`, unless that is null. */
FANTOMLAB_INLINE void store_slices(uint8_t *blocks, word x[SLICES], const uint8_t *message)
{
    EACH_STEP(i, 16)
        transpose_bits(x + PER_BYTE * i);
    EACH_STEP(group, PER_BYTE) {
        word y[16];
        UNROLLED(i, 16)
            y[i] = x[PER_BYTE * i + group];
        transpose(y);
        UNROLLED(i, 16) {
            if (message)
                y[i] ^= ((const unaligned_vector *)message)[16 * group + i];
            ((unaligned_vector *)blocks)[16 * group + i] = y[i];
        }
    }
}

FANTOMLAB_INLINE void repeat_block(word x[SLICES], const uint8_t block[16])
{
    EACH_STEP(i, SLICES)
        x[i] = slice_of(block, i);
}

FANTOMLAB_INLINE void add_slices(word sum[SLICES], const word x[SLICES], const word y[SLICES])
{
    EACH_STEP(i, SLICES)
        sum[i] = x[i] ^ y[i];
}

FANTOMLAB_INLINE void add_constant(word rows[ROWS], unsigned round, unsigned part)
{
    UNROLLED(row, CONSTANT_ROWS)
        rows[row] ^= constant_slice(&round_constants[round][row], part);
}

/* The S-boxes, with the round's constant that comes before them. */
FANTOMLAB_INLINE void s_slices(word x[SLICES], unsigned round, bool inverse)
{
    EACH_STEP(part, PER_ROW) {
        word rows[ROWS];
        UNROLLED(row, ROWS)
            rows[row] = x[PER_ROW * row + part];
        if (inverse) {
            inverse_s_box(rows);
            add_constant(rows, round, part);
        } else {
            add_constant(rows, round, part);
            s_box(rows);
        }
        UNROLLED(row, ROWS)
            x[PER_ROW * row + part] = rows[row];
    }
}

FANTOMLAB_INLINE void encrypt_slices(word x[SLICES], const word in[SLICES], const word key[SLICES])
{
    add_slices(x, in, key);
    ROLLED(round, ROUNDS) {
        s_slices(x, round, false);
        EACH_STEP(row, ROWS) {
            word image[PER_ROW];
            l_row(image, x + PER_ROW * row, false);
            UNROLLED(i, PER_ROW)
                x[PER_ROW * row + i] = image[i] ^ key[PER_ROW * row + i];
        }
    }
}

static void decrypt_blocks(uint8_t *out, const uint8_t *in, const uint8_t key[16])
{
    word x[SLICES], k[SLICES];
    repeat_block(k, key);
    load_slices(x, in);
    ROLLED(round, ROUNDS) {
        EACH_STEP(row, ROWS) {
            word image[PER_ROW];
            UNROLLED(i, PER_ROW)
                image[i] = x[PER_ROW * row + i] ^ k[PER_ROW * row + i];
            l_row(x + PER_ROW * row, image, true);
        }
        s_slices(x, ROUNDS - 1 - round, true);
    }
    add_slices(x, x, k);
    store_slices(out, x, NULL);
}

static void encrypt_blocks(uint8_t *out, const uint8_t *in, const uint8_t key[16])
{
    word x[SLICES], k[SLICES];
    repeat_block(k, key);
    load_slices(x, in);
    encrypt_slices(x, x, k);
    store_slices(out, x, NULL);
}

static size_t ctr_slices(uint8_t *out, const uint8_t *in, size_t size, uint8_t counter[16],
                         const uint8_t key[16]);

#define encrypt_batch encrypt_blocks
#define decrypt_batch decrypt_blocks
#define ctr_batches ctr_slices
#include "../ciphers/fantomas/modes.h"

/* Makes the last `bytes` of the counters as slices, which saves a transposition. */
FANTOMLAB_INLINE void count_slices(word x[SLICES], const uint8_t counter[16], unsigned bytes)
{
    const word in_group = {EACH_POSITION(BLOCK_AT, VECTOR_SIZE / 16)};
    word addend[PER_BYTE];
    UNROLLED(group, PER_BYTE)
        addend[group] = in_group + splat(group * VECTOR_SIZE);
    EACH_STEP(from_end, bytes) {
        unsigned i = 15 - from_end;
        UNROLLED(group, PER_BYTE) {
            word sum = x[PER_BYTE * i + group] = splat(counter[i]) + addend[group];
            addend[group] = -(word)(sum < addend[group]); /* A comparison gives all ones. */
        }
        transpose_bits(x + PER_BYTE * i);
    }
}

static size_t ctr_slices(uint8_t *out, const uint8_t *in, size_t size, uint8_t counter[16],
                         const uint8_t key[16])
{
    _Static_assert(BLOCKS <= 256, "a batch carries into byte 14 of the counter at most once");
    word x[SLICES], k[SLICES], counters[SLICES];
    repeat_block(k, key);
    size_t done = 0;
    for (; size - done >= BATCH_SIZE; done += BATCH_SIZE) {
        /* The bytes before 14 change only as that one wraps. The counter is public. */
        if (done == 0 || counter[14] == 0xFF || counter[14] == 0)
            count_slices(counters, counter, 16);
        else
            count_slices(counters, counter, 2);
        count_up(counter, BLOCKS);
        encrypt_slices(x, counters, k);
        store_slices(out + done, x, in + done);
    }
    return done;
}

#include "find_key.h"

static bool any_key_fits(const uint8_t *keys, const word plaintext[SLICES],
                         const word ciphertext[SLICES])
{
    word x[SLICES], k[SLICES], difference = {0};
    load_slices(k, keys);
    encrypt_slices(x, plaintext, k);
    EACH_STEP(i, SLICES)
        difference |= x[i] ^ ciphertext[i];
    typedef uint64_t wide_vector __attribute__((vector_size(VECTOR_SIZE)));
    wide_vector fits = (wide_vector)zero_parts(difference);
    uint64_t any = 0;
    for (unsigned i = 0; i < VECTOR_SIZE / 8; i++)
        any |= fits[i];
    return any;
}

LS_DECLARE_FIND_KEY(target);

size_t target_find_key(const uint8_t *keys, size_t count, const uint8_t plaintext[16],
                       const uint8_t ciphertext[16])
{
    word start[SLICES], goal[SLICES];
    repeat_block(start, plaintext);
    repeat_block(goal, ciphertext);
    size_t done = 0;
    while (count - done >= BLOCKS && !any_key_fits(keys + 16 * done, start, goal))
        done += BLOCKS;
    return find_key_one_by_one(target_encrypt, keys, done, count, plaintext, ciphertext);
}
