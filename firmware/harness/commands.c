/* What the host can ask for. The same in both protocols; docs/reference/harness.md has the table. */
#include <string.h>

#include "hal/hal.h"
#include "harness/harness.h"
#include "protocol/simpleserial.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define JOB_CHUNK MIN(CHUNK_SIZE, sizeof(struct job))
#define GUARD_BYTE 0xA5
#ifndef STACK_GUARD
#define STACK_GUARD 0
#endif
#define SEED_SIZE sizeof harness_job.generator
#define WIDE_CHUNK_NUMBERS (JOB_SIZE > 256 * CHUNK_SIZE || OUTPUT_SIZE > 256 * CHUNK_SIZE)
/* A stock command carries its whole value in one frame. */
#define STOCK_COMMANDS \
    (BLOCK_CIPHER && TARGET_BLOCK_SIZE <= 240 && TARGET_KEY_SIZE <= 240 && TARGET_TWEAK_SIZE <= 240)

#if WIDE_CHUNK_NUMBERS
typedef uint16_t chunk_number;
#define CHUNK_NUMBER(payload) ((size_t)((payload)[0] | (payload)[1] << 8))
#else
typedef uint8_t chunk_number;
#define CHUNK_NUMBER(payload) ((payload)[0])
#endif

enum { STATUS_ZERO_SEED = 0x10, STATUS_DEAD_RNG, STATUS_OUT_OF_SEQUENCE, STATUS_STACK_OVERFLOW };

extern uint8_t __bss_end[];

struct job harness_job;
uint8_t harness_output[WHOLE_WORDS(OUTPUT_SIZE)] __attribute__((aligned(4)));

static chunk_number next_chunk;
static uint32_t last_cycles;

#if STOCK_COMMANDS
/* What the stock commands remember. Jobs never use it. */
static struct {
    uint8_t key[TARGET_KEY_SIZE + 1], tweak[TARGET_TWEAK_SIZE + 1];
    uint32_t generator[4];
    bool seeded_by_host, masks_off;
} stock;
#endif

static bool is_zero(const void *bytes, size_t size)
{
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++)
        any |= ((const uint8_t *)bytes)[i];
    return !any;
}

static uint8_t run_job(void)
{
    memset(harness_output, 0, sizeof harness_output);
    /* The generator would stay at zero, which would switch the masks off unnoticed. */
    if (is_zero(harness_job.generator, SEED_SIZE))
        return STATUS_ZERO_SEED;
#if DIRECT_RNG
    /* The target reads the RNG unchecked, so it is tested on both sides of the call. */
    if (!harness_rng_works())
        return STATUS_DEAD_RNG;
#endif
    harness_reset_target();
#if STACK_GUARD
    memset(__bss_end, GUARD_BYTE, STACK_GUARD);
#endif
    last_cycles = hal_elapsed_cycles(harness_measure());
#if STACK_GUARD
    /* No build can bound recursion, and a board has nothing else to notice an overflow. */
    for (size_t i = 0; i < STACK_GUARD; i++)
        if (__bss_end[i] != GUARD_BYTE)
            return STATUS_STACK_OVERFLOW;
#endif
#if DIRECT_RNG
    harness_rng_failed = !harness_rng_works();
#endif
#if defined GENERATOR_rng || DIRECT_RNG
    if (harness_rng_failed) {
        harness_rng_failed = false;
        memset(harness_output, 0, sizeof harness_output);
        return STATUS_DEAD_RNG;
    }
#endif
    return STATUS_OK;
}

static uint8_t reply_with_output(size_t chunk)
{
#if OUTPUT_SIZE
    size_t start = chunk * CHUNK_SIZE;
    if (start >= OUTPUT_SIZE)
        return STATUS_OUT_OF_SEQUENCE;
    simpleserial_reply(harness_output + start, MIN(CHUNK_SIZE, OUTPUT_SIZE - start));
#else
    (void)chunk;
#endif
    return STATUS_OK;
}

static uint8_t get_output(const uint8_t *payload)
{
    return reply_with_output(CHUNK_NUMBER(payload));
}

/* A job comes in numbered chunks, and the last one starts it. Chunk 0 begins anew. */
static uint8_t put_job(const uint8_t *payload)
{
    size_t chunk = CHUNK_NUMBER(payload), start = chunk * JOB_CHUNK;
    bool in_sequence = chunk == 0 || chunk == next_chunk;
    next_chunk = 0;
    if (!in_sequence)
        return STATUS_OUT_OF_SEQUENCE;
    size_t size = MIN(JOB_CHUNK, sizeof harness_job - start);
    memcpy((uint8_t *)&harness_job + start, payload + sizeof(chunk_number), size);
    if (start + JOB_CHUNK < sizeof harness_job) {
        next_chunk = (chunk_number)(chunk + 1);
        return STATUS_OK;
    }
    uint8_t status = run_job();
    return status == STATUS_OK ? reply_with_output(0) : status;
}

/* For scopes that cannot time the trigger, and as a check on those that can. */
static uint8_t get_cycles(const uint8_t *payload)
{
    (void)payload;
    simpleserial_reply((const uint8_t *)&last_cycles, sizeof last_cycles);
    return STATUS_OK;
}

static uint8_t identify(const uint8_t *payload)
{
    (void)payload;
    const struct descriptor *self = &harness_descriptor;
    uint32_t word;
    uint8_t reply[2 + sizeof self->build_id + sizeof self->name];
    reply[0] = hal_clock_is_external();
    reply[1] = (uint8_t)hal_random(&word);
    memcpy(reply + 2, self->build_id, sizeof self->build_id);
    memcpy(reply + 2 + sizeof self->build_id, self->name, sizeof self->name);
    simpleserial_reply(reply, sizeof reply);
    return STATUS_OK;
}

#if STOCK_COMMANDS
static uint8_t set_key(const uint8_t *payload)
{
    memcpy(stock.key, payload, TARGET_KEY_SIZE);
    return STATUS_OK;
}

static uint8_t set_tweak(const uint8_t *payload)
{
    memcpy(stock.tweak, payload, TARGET_TWEAK_SIZE);
    return STATUS_OK;
}

static uint8_t set_masks(const uint8_t *payload)
{
    stock.masks_off = !payload[0];
    return STATUS_OK;
}

static uint8_t set_seed(const uint8_t *payload)
{
    if (is_zero(payload, SEED_SIZE))
        return STATUS_ZERO_SEED;
    memcpy(stock.generator, payload, SEED_SIZE);
    stock.seeded_by_host = true;
    return STATUS_OK;
}

/* A board with an RNG reseeds from it for every block, unless the host has sent a seed. One
 * without continues a sequence that is the same after every reset: digits of pi. */
static bool refresh_stock_seed(void)
{
    static const uint32_t first_seed[4] = {0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344};
    if (is_zero(stock.generator, SEED_SIZE))
        memcpy(stock.generator, first_seed, SEED_SIZE);
    if (MASKED && !stock.seeded_by_host)
        for (size_t i = 0; i < 4; i++)
            if (hal_random(&stock.generator[i]) == RNG_FAILED)
                return false;
    return true;
}

static void split(uint8_t *shares, const uint8_t *value, size_t size)
{
    memcpy(shares, value, size);
    for (size_t share = 1; share < SHARES; share++)
        for (size_t i = 0; i < size; i++)
            shares[i] ^= shares[share * size + i] = (uint8_t)harness_seeded_word();
}

/* The board handles the unmasked block and key here, so these traces are unfit for TVLA. */
static uint8_t encrypt_block(const uint8_t *payload)
{
    next_chunk = 0;
    if (!refresh_stock_seed())
        return STATUS_DEAD_RNG;
    memcpy(harness_job.generator, stock.generator, SEED_SIZE);
    harness_job.mask_enable = stock.masks_off ? 0 : UINT32_MAX;
    split(harness_job.block, payload, TARGET_BLOCK_SIZE);
    split(harness_job.key, stock.key, TARGET_KEY_SIZE);
    memcpy(harness_job.tweak, stock.tweak, TARGET_TWEAK_SIZE);

    uint8_t status = run_job();
    if (status != STATUS_OK)
        return status;
    memcpy(stock.generator, harness_job.generator, SEED_SIZE);
    for (size_t share = 1; share < SHARES; share++)
        for (size_t i = 0; i < TARGET_BLOCK_SIZE; i++)
            harness_output[i] ^= harness_output[share * TARGET_BLOCK_SIZE + i];
    simpleserial_reply(harness_output, TARGET_BLOCK_SIZE);
    return STATUS_OK;
}
#endif

/* No letter is a hex digit or x: SimpleSerial 1.1 skips those between commands. */
const struct command simpleserial_commands[] = {
#if STOCK_COMMANDS
    {'k', TARGET_KEY_SIZE, set_key},
    {'p', TARGET_BLOCK_SIZE, encrypt_block},
    {'t', TARGET_TWEAK_SIZE, set_tweak},
    {'s', SEED_SIZE, set_seed},
    {'m', 1, set_masks},
#endif
    {'i', 0, identify},
    {'j', sizeof(chunk_number) + JOB_CHUNK, put_job},
    {'o', sizeof(chunk_number), get_output},
    {'n', 0, get_cycles},
    {0, 0, NULL},
};
