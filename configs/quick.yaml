# The three headline features, each on a dense and a realistic case. `nox -s bench` runs this.
suites: [../suites/dispatch.yaml, ../suites/fsdp.yaml, ../suites/autotuner.yaml]
devices: [cpu, cuda]
require: [cpu]
time: 4min  # With less, a machine whose cores are busy does not reach every row.
source: [src, bench]  # bench/ holds the built-in features, so a gate of this repository loads each side's own
