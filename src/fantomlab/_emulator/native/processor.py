"""The processor to compile for, and LLVM's part: from a module to code that can be called."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import registry


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def has_avx2(self) -> bool:
        return self.has("avx2")

    @property
    def counts_words(self) -> bool:
        """Whether one instruction counts the bits of each word of a vector."""
        return self.has("avx512vpopcntdq")

    @property
    def is_usual(self) -> bool:
        return self.has_avx2 or self.triple.startswith(("aarch64", "arm64"))

    @property
    def lanes(self) -> int:
        return 16 if self.counts_words else 8

    def _machine(self) -> Any:
        relocation = "static" if self.triple.startswith("x86") else "default"
        return binding.Target.from_triple(self.triple).create_target_machine(
            self.name, self.features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True
        )

    def compile(self, source: str) -> bytes:
        """An object file from LLVM's assembly."""
        machine = self._machine()
        # Numba may be compiling in another thread, in the global context.
        module = binding.parse_assembly(source, binding.create_context())
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        module.verify()
        passes = binding.create_new_module_pass_manager()
        passes.add_instruction_combine_pass()
        passes.run(
            module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        )
        return bytes(machine.emit_object(module))

    def link(self, content: bytes, names: Iterable[str]) -> tuple[object, list[int]]:
        """What keeps an object file's code in memory, and the addresses of these functions."""
        empty = binding.parse_assembly("", binding.create_context())
        engine = binding.create_mcjit_compiler(empty, self._machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(content))
        engine.finalize_object()
        return engine, [engine.get_function_address(name) for name in names]


@cache
def this_processor() -> Processor:
    """As Numba sees it, which heeds `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""
    return Processor(*registry.cpu_target.target_context.codegen().magic_tuple())
