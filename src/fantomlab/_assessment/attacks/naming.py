"""Capture tools call a device's input its plaintext, also when it decrypts."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from fantomlab._assessment.run.inputs import Data, open_source

_Attack = TypeVar("_Attack", bound=Callable[..., Any])


def either_naming(attack: _Attack) -> _Attack:
    """Repeat a failed attack on a decryption with the blocks exchanged. Only a key decides.

    An import exchanges them itself, but it can tell only if it is given the key.
    """

    @wraps(attack)
    def run(source: Data, **options: Any) -> Any:
        result = attack(source, **options)
        if not options.get("decrypt") or result.verified is not False or not result.doubtful:
            return result
        data = open_source(source)
        if data.info.provenance.get("direction") == "decrypt":
            return result
        inputs, outputs = data.fields["plaintexts"], data.fields["ciphertexts"]
        other = attack(data.with_(plaintexts=outputs, ciphertexts=inputs), **options)
        if not other.verified:
            return result
        logging.getLogger(__name__).warning(
            "the recorded plaintexts are the decryption's inputs; they were taken as ciphertexts"
        )
        return other

    return cast(_Attack, run)
