/* Times target_encrypt_masked on an ATmega644p, for avr_costs.py, which writes calls.h.
 * For each run, the UART gets '@' and then a `struct report` in hex. */
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>

#include "calls.h"
#include "fantomlab.h"

enum { EVERY_CYCLE = 1 << CS10, EVERY_1024 = 1 << CS12 | 1 << CS10, PAINT = 0xC5 };

static struct {
    uint8_t in[SHARES][16], key[SHARES][TARGET_KEY_SIZE];
} call;

static struct report {
    uint16_t ticks, wrapped, stack;
    uint32_t draws;
    uint8_t out[SHARES][16];
} report;

extern uint8_t __heap_start; /* where the data end */

/* Marsaglia's xorshift. It takes fixed time, which the script subtracts. */
__attribute__((noinline)) uint32_t random_word(void)
{
    static uint32_t x = 0x9E3779B9;
    report.draws++;
    x ^= x << 13;
    x ^= x >> 17;
    return x ^= x << 5;
}

static void nothing(void) {}
static void known_loop(void) { __builtin_avr_delay_cycles(KNOWN_CYCLES); }
static void encrypt(void) { target_encrypt_masked(report.out, call.in, call.key); }

static void send(char character)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = character;
}

static void send_report(void)
{
    send('@');
    for (unsigned i = 0; i < 2 * sizeof report; i++) {
        uint8_t byte = ((const uint8_t *)&report)[i / 2], digit = i % 2 ? byte & 15 : byte >> 4;
        /* simavr breaks long lines, so break them first. */
        if (i % 64 == 0)
            send('\n');
        send(digit + (digit < 10 ? '0' : 'a' - 10));
    }
    send('\n');
}

/* One copy, so that all that is timed pays the same for the timer. */
__attribute__((noinline, noclone)) static void run(void (*function)(void), uint8_t clock)
{
    volatile uint8_t *unused;
    for (unused = &__heap_start; unused < (uint8_t *)SP; unused++)
        *unused = PAINT;
    report.draws = 0;

    TCCR1B = clock;
    TCNT1 = 0;
    TIFR1 = 1 << TOV1;
    function();
    report.ticks = TCNT1;
    report.wrapped = TIFR1 & 1 << TOV1;
    TCCR1B = 0;

    for (unused = &__heap_start; *unused == PAINT;)
        unused++;
    report.stack = RAMEND + 1 - (uint16_t)unused;
    send_report();
}

/* The timer has 16 bits, and an interrupt to count its overflows would add cycles. So a slow clock
 * gives the high bits of the time, and a second run the low ones. */
static void measure(void (*function)(void))
{
    run(function, EVERY_1024);
    run(function, EVERY_CYCLE);
}

int main(void)
{
    UCSR0B = 1 << TXEN0;
    measure(nothing);
    measure(known_loop);
    measure((void (*)(void))random_word);
    for (unsigned i = 0; i < sizeof calls / sizeof call; i++) {
        memcpy_P(&call, calls + i * sizeof call, sizeof call);
        measure(encrypt);
    }
    /* With interrupts off, this ends the simulation. */
    sleep_mode();
}
