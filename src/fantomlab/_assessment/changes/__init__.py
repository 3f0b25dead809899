"""What changed between two results, and what a code host is told: `diff`, baselines, SARIF."""
