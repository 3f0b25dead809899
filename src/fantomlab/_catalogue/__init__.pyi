from .generated import (
    cipher_of as cipher_of,
    generate as generate,
    generated_targets as generated_targets,
    is_masked as is_masked,
)
from .references import (
    Reference as Reference,
    get_model as get_model,
    get_reference as get_reference,
    reference_names as reference_names,
)
from .sources import (
    LS_DESIGNS as LS_DESIGNS,
    SourceFile as SourceFile,
    host_only_sources as host_only_sources,
    shipped_sources as shipped_sources,
)
