from .aes import Aes128 as Aes128
from .cipher import Cipher as Cipher, end_of as end_of
from .ends import End as End
from .ls_designs import (
    FANTOMAS_LBOX as FANTOMAS_LBOX,
    ROBIN_LBOX as ROBIN_LBOX,
    LsDesign as LsDesign,
    sbox_wires as sbox_wires,
)
from .ls_kernel import encrypt_compiled as encrypt_compiled
from .own import add_cipher as add_cipher, load_cipher_file as load_cipher_file
from .registry import (
    added_ciphers as added_ciphers,
    cipher_names as cipher_names,
    get_cipher as get_cipher,
)
