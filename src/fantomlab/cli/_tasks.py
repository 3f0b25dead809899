"""The list of commands in `fantomlab --help`."""

import click

TASKS = {
    "Get started": {
        "demo": "Evaluate three versions of a cipher, and write a report.",
        "notebooks": "Copy the course into a folder.",
        "list": "List the targets that ship with the lab.",
        "doctor": "Check the compiler, the emulator and a ChipWhisperer.",
    },
    "Find and mend leaks": {
        "assess": "Give a verdict on code or traces, and name what leaks.",
        "timing": "Test whether code runs in constant time.",
        "audit": "List every leaking instruction of masked code.",
        "repair": "Rewrite masked code so that its shares do not meet.",
        "explain": "Name the instruction and line behind a sample.",
    },
    "Get traces": {
        "capture": "Record traces of a target, emulated or on a board.",
        "import": "Read trace files from another bench.",
        "datasets": "List and download public trace sets.",
        "info": "Describe and check a dataset.",
        "export": "Write a dataset for another tool.",
    },
    "Analyse traces": {
        "tvla": "Test whether two groups of traces differ.",
        "snr": "Find where a known value leaks.",
        "plan": "Work out how many traces a test needs.",
        "calibrate": "Fit the emulator to your chip's traces.",
    },
    "Recover keys": {
        "cpa": "By correlation.",
        "profile": "By templates, learnt on traces with known keys.",
        "collision": "From S-boxes that leak alike.",
        "cache-attack": "From the addresses of table look-ups.",
        "success-rate": "Measure how many traces an attack needs.",
    },
    "Build and mask code": {
        "build": "Write a target's .elf and .hex files.",
        "encrypt": "Encrypt one block with a model or a target.",
        "cost": "Count cycles, flash, RAM and random bytes.",
        "prove": "Decide a circuit's probing security.",
        "mask": "Compile a circuit to masked C or assembly.",
        "mask-sbox": "Write masked C for any S-box of 4 to 8 bits.",
    },
    "Keep and compare results": {
        "runs": "List the results below a folder.",
        "note": "Add a dated note to a result.",
        "diff": "List the new and fixed leaks between two results.",
        "report": "Join results in one page.",
    },
}


class GroupByTask(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), does) for name, does in commands.items()])
