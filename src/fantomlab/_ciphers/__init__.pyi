from .aes import Aes128 as Aes128
from .cipher import Cipher as Cipher
from .ls_designs import (
    FANTOMAS_LBOX as FANTOMAS_LBOX,
    ROBIN_LBOX as ROBIN_LBOX,
    LsDesign as LsDesign,
)
from .registry import cipher_names as cipher_names, get_cipher as get_cipher
