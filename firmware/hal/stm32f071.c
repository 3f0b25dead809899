/* STM32F071: CW308T-STM32F0. */
#define UART_FUNCTION 1
#include "hal/stm32f0_f3.h"
