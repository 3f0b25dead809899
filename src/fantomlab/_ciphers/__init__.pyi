from .aes import Aes128 as Aes128
from .cipher import (
    Cipher as Cipher,
    key_from_last_round as key_from_last_round,
    last_linear_layer as last_linear_layer,
)
from .ls_designs import (
    FANTOMAS_LBOX as FANTOMAS_LBOX,
    ROBIN_LBOX as ROBIN_LBOX,
    LsDesign as LsDesign,
    sbox_wires as sbox_wires,
)
from .registry import cipher_names as cipher_names, get_cipher as get_cipher
