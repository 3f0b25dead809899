"""`fantomlab doctor`."""

from dataclasses import asdict
from typing import Any

import click

from fantomlab.cli._flags import flag, target_options
from fantomlab.cli._output import emit, json_option


@click.command()
@click.argument("target", required=False)
@click.option("--flash", is_flag=True, help="Overwrite the attached board, and try a capture.")
@flag("serial_number", "Which of several ChipWhisperers.", metavar="TEXT")
@flag("gain", "In dB, for the trial capture.")
@target_options
@json_option
def doctor(target: str | None, as_json: bool, **options: Any) -> int:
    """Check the compiler, the emulator and any attached ChipWhisperer.

    With TARGET, also check that the board runs it, and try a capture.
    """
    from fantomlab._assessment import diagnose

    findings = []
    for finding in diagnose(target, **options):
        findings.append(finding)
        if not as_json:
            click.echo(f"{finding.status:8}{finding.check:10}{finding.detail}")
    healthy = all(finding.status != "problem" for finding in findings)
    if as_json:
        emit(as_json, {"healthy": healthy, "findings": [asdict(item) for item in findings]}, "")
    return 0 if healthy else 1


COMMANDS = [doctor]
