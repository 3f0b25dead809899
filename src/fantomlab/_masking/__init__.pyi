from .backends.c import c_source as c_source
from .backends.emit import (
    assembly_source as assembly_source,
    emit_assembly as emit_assembly,
    emit_c as emit_c,
    for_registers as for_registers,
    proved as proved,
)
from .design.criteria import Criteria as Criteria, criteria as criteria
from .design.trails import active_sboxes as active_sboxes
from .graph.bitslice import BITSLICED_BLOCKS as BITSLICED_BLOCKS
from .graph.circuit import (
    Circuit as Circuit,
    circuit as circuit,
    input_sizes as input_sizes,
    one_pass as one_pass,
)
from .graph.gates import Block as Block, Gate as Gate, Wire as Wire
from .graph.words import Word as Word, function as function, repeat as repeat
from .library import circuit_names as circuit_names, load_circuit as load_circuit
from .polynomial.sbox import emit_sbox as emit_sbox
from .polynomial.targets import (
    polynomial_source as polynomial_source,
    polynomial_targets as polynomial_targets,
)
from .proof.proof import Proof as Proof, prove as prove
