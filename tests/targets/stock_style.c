/* Whole firmware for an STM32F303 with none of the lab's code, in the manner of stock
 * ChipWhisperer images: it greets, speaks SimpleSerial 1.1 (or 2.1), waits for the UART's enable
 * acknowledgements, polls with a time-out, drives LEDs, and clears its trigger through BRR.
 * With -DSAM4S it is for that chip. */
#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define RCC 0x40021000
#define UART 0x40013800
#define GPIOA 0x48000000
#define GPIOC 0x48000800

static uint8_t key[16], block[16];
static uint32_t ticks;

#ifdef SAM4S
#define PMC 0x400E0400
#define UART0 0x400E0600
#define PIOA 0x400E0E00

static void put(char c)
{
    while (!(REG(UART0 + 0x14) & 1 << 1)) {}
    REG(UART0 + 0x1c) = (uint8_t)c;
}

static char get(void)
{
    while (!(REG(UART0 + 0x14) & 1)) {}
    return (char)REG(UART0 + 0x18);
}

/* It sets the pin up again each time. */
static inline __attribute__((always_inline)) void trigger(int high)
{
    REG(PIOA + (high ? 0x30 : 0x34)) = 1 << 7;
    REG(PIOA + 0x10) = 1 << 7;
    REG(PIOA) = 1 << 7;
}

static void set_up(void)
{
    REG(PMC + 0x20) |= 0x37 << 16 | 1 << 24 | 1 << 1;
    while (!(REG(PMC + 0x68) & 1 << 16)) {}
    REG(PMC + 0x30) = 1;
    while (!(REG(PMC + 0x68) & 1 << 3)) {}
}

#define LED_ON() (REG(PIOA + 0x30) = 1 << 15)
#else
static void put(char c)
{
    while (!(REG(UART + 0x1c) & 1 << 7)) {}
    REG(UART + 0x28) = (uint8_t)c;
    while (!(REG(UART + 0x1c) & 1 << 6)) {}
}

static char get(void)
{
    for (uint32_t start = ticks; !(REG(UART + 0x1c) & 1 << 5);)
        if (++ticks - start > 20) {
            REG(UART) &= ~(1u << 5);
            REG(UART + 0x20) |= 1 << 3;
            start = ticks;
        }
    return (char)REG(UART + 0x24);
}

static inline __attribute__((always_inline)) void trigger(int high)
{
    REG(GPIOA + (high ? 0x18 : 0x28)) = 1 << 12;
}

static void set_up(void)
{
    REG(RCC) |= 5 << 16;
    while (!(REG(RCC) & 1 << 17)) {}
    REG(0x42420060) = 1; /* PLLON, through the bit band */
    while (!(REG(RCC) & 1 << 25)) {}
    REG(RCC + 4) = 1;
    while ((REG(RCC + 4) & 12) != 4) {}
    REG(UART + 0x0c) = 192;
    REG(UART) = 13;
    while ((REG(UART + 0x1c) & 3 << 21) != 3 << 21) {}
}

#define LED_ON() (REG(GPIOC + 0x18) = 1 << 13)
#endif

static void print(const char *text)
{
    while (*text)
        put(*text++);
}

#ifdef VERSION_2
static uint8_t crc(const uint8_t *bytes, unsigned size)
{
    uint8_t sum = 0;
    while (size--) {
        sum ^= *bytes++;
        for (unsigned bit = 0; bit < 8; bit++)
            sum = (uint8_t)(sum & 0x80 ? sum << 1 ^ 0x4d : sum << 1);
    }
    return sum;
}

static void reply(char command, const uint8_t *payload, unsigned size)
{
    uint8_t frame[20];
    frame[1] = (uint8_t)command;
    frame[2] = (uint8_t)size;
    for (unsigned i = 0; i < size; i++)
        frame[3 + i] = payload[i];
    frame[3 + size] = crc(frame + 1, size + 2);
    frame[0] = 0;
    for (unsigned i = size + 4, zero = i; i--;)
        if (!frame[i])
            frame[i] = (uint8_t)(zero - i), zero = i;
    for (unsigned i = 0; i < size + 4; i++)
        put((char)frame[i]);
    put(0);
}

/* Returns the command's letter in version 1.1, or 0. */
static char receive(void)
{
    uint8_t frame[64], byte;
    unsigned size = 0;
    while ((byte = (uint8_t)get()))
        frame[size++ % 64] = byte;
    if (size < 5 || size > 64)
        return 0;
    for (unsigned i = 0, step; i < size; i += step)
        step = frame[i], frame[i] = 0;
    if (frame[1] != 1)
        return (char)frame[1];
    for (unsigned i = 0; i < 16; i++)
        (frame[2] == 2 ? key : block)[i] = frame[4 + i];
    return frame[2] == 2 ? 'k' : 'p';
}

static void answer(char command)
{
    if (command != 'k')
        reply('r', command == 'p' ? block : (const uint8_t *)"\3", command == 'p' ? 16 : 1);
    reply('e', (const uint8_t *)"", 1);
}
#else
static void get_hex(uint8_t *bytes)
{
    for (unsigned i = 0; i < 32; i++) {
        char c = get();
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (c <= '9' ? c - '0' : (c | 32) - 'a' + 10));
    }
}

static char receive(void)
{
    char command = get();
    if (command == 'k' || command == 'p')
        get_hex(command == 'k' ? key : block);
    return command;
}

static void answer(char command)
{
    if (command == 'p') {
        put('r');
        for (unsigned i = 0; i < 32; i++)
            put("0123456789ABCDEF"[block[i / 2] >> (i % 2 ? 0 : 4) & 15]);
        put('\n');
    }
    print("z00\n"); /* also to `v`, as older stock images do */
}
#endif

static __attribute__((noinline)) void encrypt(void)
{
    for (unsigned i = 0; i < 16; i++)
        block[i] = (uint8_t)((block[i] ^ key[i]) + i);
}

void reset(void)
{
    set_up();
    trigger(0);
    print("hello\n");
    for (;;) {
        char command = receive();
        if (command != 'k' && command != 'p' && command != 'v')
            continue;
        if (command == 'p') {
            LED_ON();
#ifndef NO_TRIGGER
            trigger(1);
#endif
            encrypt();
#ifndef STUCK_TRIGGER
            trigger(0);
#endif
        }
        answer(command);
    }
}

__attribute__((section(".vectors"), used)) static void (*const vectors[2])(void) = {
    (void (*)(void))0x2000a000, reset};
