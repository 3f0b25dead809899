/* Common to all STM32 families. The including file defines RCC_CR, RCC_CFGR, GPIOA and HSI_HZ. */

/* About 20 ms: far longer than any clock or the RNG takes, and over before the host speaks. */
enum { PATIENCE = 20000 };

#include "hal/registers.h"

#define GPIOA_MODER REGISTER(GPIOA + 0x00)
#define GPIOA_OSPEEDR REGISTER(GPIOA + 0x08)
#define GPIOA_PUPDR REGISTER(GPIOA + 0x0C)
#define GPIOA_BSRR REGISTER(GPIOA + 0x18)
#define GPIOA_AFRH REGISTER(GPIOA + 0x24)

enum { HSEON = BIT(16), HSERDY = BIT(17), HSEBYP = BIT(18) };
enum { SW_MASK = 3, SW_HSE = 1, SWS_MASK = 3 << 2, SWS_HSE = 1 << 2 };
enum { MODE_OUTPUT = 1, MODE_ALTERNATE = 2, SPEED_HIGH = 3, PULL_UP = 1 };
enum { RE = BIT(2), TE = BIT(3), RXNE = BIT(5), TXE = BIT(7) };
enum { TX_PIN = 9, RX_PIN = 10 };

const struct trigger hal_trigger = {&GPIOA_BSRR, BIT(TRIGGER_PIN), BIT(TRIGGER_PIN + 16)};

static void enable_clock(volatile uint32_t *reg, uint32_t bit)
{
    *reg |= bit;
    (void)*reg; /* The peripheral responds only a few cycles after its clock starts. */
}

bool hal_clock_is_external(void) { return (RCC_CFGR & SWS_MASK) == SWS_HSE; }

/* Runs the core straight from the scope's clock. Dividers and wait states stay as after reset. */
static void select_external_clock(void)
{
    RCC_CR |= HSEBYP;
    RCC_CR |= HSEON;
    if (wait_for(&RCC_CR, HSERDY, HSERDY)) {
        modify(&RCC_CFGR, SW_MASK, SW_HSE);
        wait_for(&RCC_CFGR, SWS_MASK, SWS_HSE);
    }
}

/* Here, since the order of functions decides the bytes of flash, which stored data relies on. */
#include "hal/systick.h"

static uint32_t baud_divider(void)
{
    return hal_clock_is_external() ? (CLOCK_HZ + BAUD / 2) / BAUD : (HSI_HZ + BAUD / 2) / BAUD;
}

/* Touches only this pin's field: PA13 and PA14 are the debug port. */
static void set_pin_field(volatile uint32_t *reg, unsigned pin, uint32_t value)
{
    modify(reg, 3u << 2 * pin, value << 2 * pin);
}

static void set_up_pins(uint32_t uart_function)
{
    for (unsigned pin = TX_PIN; pin <= RX_PIN; pin++) {
        modify(&GPIOA_AFRH, 15u << 4 * (pin - 8), uart_function << 4 * (pin - 8));
        set_pin_field(&GPIOA_PUPDR, pin, PULL_UP);
        set_pin_field(&GPIOA_OSPEEDR, pin, SPEED_HIGH);
        set_pin_field(&GPIOA_MODER, pin, MODE_ALTERNATE);
    }
    GPIOA_BSRR = hal_trigger.low;
    set_pin_field(&GPIOA_OSPEEDR, TRIGGER_PIN, SPEED_HIGH);
    set_pin_field(&GPIOA_MODER, TRIGGER_PIN, MODE_OUTPUT);
}
