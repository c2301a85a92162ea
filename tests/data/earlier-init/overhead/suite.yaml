# yaml-language-server: $schema=suite.schema.json
# What to measure. `torchtare list` shows the rows, and the built-in features that a case can name too.
name: example
features:
  activation_log:
    absent: {with: "workloads.py:unlogged"}           # As if it had never been written
    idle: {log: {overhead.example_model: WARNING}}    # In the code, with nobody listening
    active: {log: {overhead.example_model: DEBUG}}    # Recording
    events: {log: overhead.example_model}             # The proof that it ran
cases:
  - name: forward
    workload: workloads.py:forward
    params: {batch: 16}
    features: [activation_log]
    # budget: {idle: 2%}
