# `make manual` builds the site into out/manual. A broken link or anchor, or a page left out, fails it.
site_name: fantomlab
site_dir: out/manual
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/generate.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, navigation.prune, content.code.copy]

extra_css: [site.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/generate.py:FenceExamples]
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            line_length: 90
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            # Beside private names: what the packages need of each other, and is no promise.
            filters:
              - "!^_"
              - "!^(announce|at_rate|batch_size|for_worker|keeps_codes|keeps_units|lazy_arrays)$"
              - "!^(fit|learns_each_set|on_threads|rate_after|read|split|study)$"

nav:
  - Start: index.md
  - Guides:
      - guides/first-verdict.md
      - guides/projects.md
      - guides/your-traces.md
      - guides/first-board.md
      - guides/ci.md
      - course.md
  - Methods:
      - Assessing:
          - methods/assessment.md
          - methods/stored-traces.md
          - methods/statistics.md
          - methods/trace-checks.md
          - methods/narrowed-tests.md
          - methods/audit.md
          - methods/repair.md
          - methods/leak-matching.md
      - Constant time:
          - methods/timing.md
          - methods/secret-tracking.md
          - methods/target-controls.md
          - methods/cache-attack.md
      - The emulator:
          - methods/emulator.md
          - methods/models.md
          - methods/cycles.md
          - methods/probe.md
          - methods/calibration.md
          - methods/calibrated-model.md
          - methods/emulator-engines.md
      - Cleaning traces:
          - methods/signals.md
          - methods/alignment.md
          - methods/cutting.md
          - methods/steps-in-tests.md
      - Recovering keys:
          - methods/attacks.md
          - methods/key-checks.md
          - methods/attack-models.md
          - methods/distinguishers.md
          - methods/profiling.md
          - methods/estimators.md
          - methods/success-rate.md
          - methods/comparison.md
      - Masking:
          - methods/masking.md
          - methods/masking-proofs.md
          - methods/masking-assembly.md
          - methods/polynomial.md
  - Reference:
      - reference/api.md
      - reference/systems.md
      - Your code:
          - reference/firmware.md
          - reference/source-files.md
          - reference/elf.md
          - reference/arguments.md
          - reference/input-classes.md
          - reference/input-functions.md
          - reference/scoping.md
          - reference/long-calls.md
          - reference/emulator-images.md
          - reference/cost.md
      - Tests and attacks:
          - reference/assessment-plans.md
          - reference/audit-findings.md
          - reference/repair.md
          - reference/timing-tests.md
          - reference/tracked-paths.md
          - reference/trace-checks.md
          - reference/accumulators.md
          - reference/attack-ciphers.md
      - Benches:
          - reference/capturing.md
          - reference/hardware.md
          - reference/flashing.md
          - reference/hardware-faults.md
          - reference/harness.md
          - reference/strict-terms.md
          - reference/cycle-rules.md
          - reference/calibration.md
          - reference/model-revisions.md
      - Traces:
          - reference/sources.md
          - reference/datasets.md
          - reference/importing.md
          - reference/import-options.md
          - reference/exporting.md
          - reference/viewing.md
          - reference/emulated-lines.md
          - reference/measured-lines.md
      - Keeping results:
          - reference/journal.md
          - reference/record-folder.md
          - reference/reports.md
          - reference/baselines.md
          - reference/sarif.md
      - Ciphers and masking:
          - reference/variants.md
          - reference/host-ciphers.md
          - reference/circuits.md
          - reference/masked-code.md
          - reference/active-sboxes.md
      - For contributors:
          - reference/contributing.md
          - reference/architecture.md
          - reference/tour.md
          - reference/extending.md
          - reference/emulator-extending.md
  - Results:
      - Countermeasures:
          - results/comparison.md
          - results/comparison-tables.md
          - results/variants.md
          - results/timing.md
          - results/cache-attack.md
          - results/attacks.md
          - results/profiling.md
      - Masking:
          - results/portable-masking.md
          - results/repair.md
          - results/masking.md
          - results/masking-cost.md
          - results/masking-proofs.md
          - results/polynomial.md
          - results/polynomial-gadgets.md
      - Rivals:
          - results/rivals.md
          - results/rivals-ranking.md
          - results/rivals-tornado.md
          - results/rivals-bitsliced.md
          - results/rivals-aes-present.md
      - How good the lab is:
          - results/statistics.md
          - results/trace-checks.md
          - results/audit.md
          - results/leak-matching.md
          - results/models.md
          - results/cycles.md
          - results/calibration.md
          - results/benchmarks.md
          - results/benchmarks-analysis.md
