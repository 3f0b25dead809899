"""The settings of the emulated bench."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fantomlab._core import InputError, check_choice, check_flag, check_real, check_whole
from fantomlab._emulator import HIGHEST_MAX_CYCLES, MAX_CYCLES, Weights, model_weights


@dataclass(frozen=True, kw_only=True)
class EmulatorOptions:
    """docs/emulator.md explains each of these."""

    model: str = "pipeline"
    weights: Mapping[str, int] = field(default_factory=dict)
    noise: float = 4.5
    adc_bits: int = 10
    gain: float = 1.0
    samples_per_cycle: int = 1
    jitter: int = 0
    drift: float = 0.0
    wait_states: int = 0
    data_cache: bool = False
    uncached_tables: bool = False
    rng_period: int | None = None
    max_cycles: int = MAX_CYCLES
    engine: str = "batch"

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping):
            raise InputError(f"weights must map term names to whole numbers, not {self.weights!r}")
        model_weights(self.model, self.weights)
        check_real("noise", self.noise, 0, 1e6)
        check_whole("adc_bits", self.adc_bits, 4, 15)
        check_real("gain", self.gain, 0.01, 100)
        check_whole("samples_per_cycle", self.samples_per_cycle, 1, 16)
        check_whole("jitter", self.jitter, 0, 100_000)
        check_real("drift", self.drift, 0, 1000)
        check_whole("wait_states", self.wait_states, 0, 7)
        check_flag("data_cache", self.data_cache)
        check_flag("uncached_tables", self.uncached_tables)
        if self.rng_period is not None:
            check_whole("rng_period", self.rng_period, 0, 100_000)
        check_whole("max_cycles", self.max_cycles, 1, HIGHEST_MAX_CYCLES)
        check_choice("engine", self.engine, ("batch", "reference"))
        if self.data_cache and not self.wait_states:
            raise InputError("data_cache changes nothing without wait_states: set them too")
        if self.uncached_tables and not self.data_cache:
            raise InputError("uncached_tables changes nothing without data_cache: set it too")

    @property
    def term_weights(self) -> Weights:
        return model_weights(self.model, self.weights)
