"""The plans in an assessment's record: one for the target itself, and one for its copy."""

from pathlib import Path

import tomli_w

from fantomlab._assessment.journal.sources import free_name
from fantomlab._assessment.plan.plan import COPY_PLAN, IMAGE_KEY, relative_target
from fantomlab._assessment.plan.result import Assessment
from fantomlab._core import JournalEntry

PLAN = "plan.toml"
_HEADER = b"# The plan as it was run. Give this file to `fantomlab assess` to repeat it.\n"


def plan_files(result: Assessment, entry: JournalEntry, given: Path | None) -> dict[str, bytes]:
    """By name, the main one first. `given` is what the user ran, which may be their own plan."""
    image = result.provenance.get("image")
    if not image:
        return {}
    folder, original = entry.path, entry.target_file
    name = _name(folder, (PLAN, "plan-as-run.toml"), given)
    # After the call, the current folder may have changed.
    target = original if original and given is None else result.plan["target"]
    targets = {name: relative_target(target, folder)}
    if original and original in entry.paths:
        copy = f"{entry.source_folder}/{entry.paths[original]}"
        targets[_name(folder, (COPY_PLAN,), None)] = copy
    return {
        name: _HEADER
        + tomli_w.dumps(result.plan | {"target": target, IMAGE_KEY: image["sha256"]}).encode(
            errors="replace"  # names need not be UTF-8
        )
        for name, target in targets.items()
    }


def drop_copy_plan(folder: Path) -> None:
    """That of an earlier record would name sources that are gone."""
    if _is_ours(folder / COPY_PLAN):
        (folder / COPY_PLAN).unlink()


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_HEADER)


def _name(folder: Path, names: tuple[str, ...], given: Path | None) -> str:
    for name in names:
        path = folder / name
        in_use = name == PLAN and given is not None and path.resolve() == given.resolve()
        if not in_use and (not path.exists() or _is_ours(path)):
            return name
    return free_name(folder, Path(names[-1]).stem, ".toml")
