/* ATSAM4S2: the target of the Husky kit, on a CW313 or a CW308. */

/* About 15 ms on the 32 kHz clock: far longer than a switch takes. */
enum { PATIENCE = 64 };

#include "hal/registers.h"
#include "hal/systick.h"

#define PMC_PCER0 REGISTER(0x400E0410)
#define CKGR_MOR REGISTER(0x400E0420)
#define PMC_MCKR REGISTER(0x400E0430)
#define PMC_SR REGISTER(0x400E0468)

#define UART0_CR REGISTER(0x400E0600)
#define UART0_MR REGISTER(0x400E0604)
#define UART0_SR REGISTER(0x400E0614)
#define UART0_RHR REGISTER(0x400E0618)
#define UART0_THR REGISTER(0x400E061C)
#define UART0_BRGR REGISTER(0x400E0620)

#define EEFC_FMR REGISTER(0x400E0A00)

#define PIOA_PER REGISTER(0x400E0E00)
#define PIOA_PDR REGISTER(0x400E0E04)
#define PIOA_OER REGISTER(0x400E0E10)
#define PIOA_SODR REGISTER(0x400E0E30)
#define PIOA_CODR REGISTER(0x400E0E34)
#define PIOA_PUDR REGISTER(0x400E0E60)
#define PIOA_PUER REGISTER(0x400E0E64)
#define PIOA_ABCDSR1 REGISTER(0x400E0E70)
#define PIOA_ABCDSR2 REGISTER(0x400E0E74)

#define WDT_MR REGISTER(0x400E1454)

enum { WDDIS = BIT(15), UART0_CLOCK = BIT(8), PIOA_CLOCK = BIT(11) };
enum { MOR_KEY = 0x37 << 16, MOSCXTBY = BIT(1), MOSCRCEN = BIT(3), MOSCSEL = BIT(24) };
enum { CSS_MASK = 3, CSS_SLOW = 0, CSS_MAIN = 1, MCKRDY = BIT(3), MOSCSELS = BIT(16) };
enum { RSTRX = BIT(2), RSTTX = BIT(3), RXEN = BIT(4), TXEN = BIT(6), RSTSTA = BIT(8) };
enum { NO_PARITY = 4 << 9, RXRDY = BIT(0), TXRDY = BIT(1) };
enum { RX = BIT(9), TX = BIT(10), TRIGGER = BIT(TRIGGER_PIN) };

/* Not ODSR, where the zeros that measure.S writes inside the window would drop the trigger. */
const struct trigger hal_trigger = {&PIOA_SODR, TRIGGER, TRIGGER};

bool hal_clock_is_external(void) { return CKGR_MOR & MOSCSEL; }

static void select_master_clock(uint32_t source)
{
    modify(&PMC_MCKR, CSS_MASK, source);
    wait_for(&PMC_SR, MCKRDY, MCKRDY);
}

/* A bypassed oscillator has no ready flag, so the only test is to select it. Meanwhile the core
 * runs on the slow clock, and so can go back if the switch does not end. */
static void select_external_clock(void)
{
    select_master_clock(CSS_SLOW);
    CKGR_MOR = MOR_KEY | MOSCRCEN | MOSCXTBY | MOSCSEL;
    if (!wait_for(&PMC_SR, MOSCSELS, MOSCSELS)) {
        CKGR_MOR = MOR_KEY | MOSCRCEN | MOSCXTBY;
        wait_for(&PMC_SR, MOSCSELS, MOSCSELS);
    }
    select_master_clock(CSS_MAIN);
}

static void set_up_pins(void)
{
    modify(&PIOA_ABCDSR1, RX | TX, 0); /* peripheral A */
    modify(&PIOA_ABCDSR2, RX | TX, 0);
    PIOA_PUER = RX;
    PIOA_PDR = RX | TX;

    PIOA_CODR = TRIGGER;
    PIOA_PUDR = TRIGGER;
    PIOA_OER = TRIGGER;
    PIOA_PER = TRIGGER;
}

void hal_init(void)
{
    WDT_MR = WDDIS; /* It runs from reset. */
    select_external_clock();
    /* No wait states, and no loop optimisation, which NewAE found to put traces out of step. */
    EEFC_FMR = 0;
    start_cycle_counter();
    PMC_PCER0 = UART0_CLOCK | PIOA_CLOCK;
    set_up_pins();

    /* No whole divider of the internal 4 MHz gives our rates, so without the scope's clock the
     * host reads nothing. */
    UART0_CR = RSTRX | RSTTX | RSTSTA;
    UART0_MR = NO_PARITY;
    UART0_BRGR = (CLOCK_HZ + 8 * BAUD) / (16 * BAUD);
    UART0_CR = RXEN | TXEN;
}

uint8_t hal_read(void)
{
    while (!(UART0_SR & RXRDY)) {
    }
    return (uint8_t)UART0_RHR;
}

void hal_write(uint8_t byte)
{
    while (!(UART0_SR & TXRDY)) {
    }
    UART0_THR = byte;
}

enum rng_state hal_random(uint32_t *word)
{
    (void)word;
    return RNG_ABSENT;
}
