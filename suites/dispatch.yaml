cases:
  # Dense: two tiny operators, which make ten dispatcher calls.
  - name: clone
    workload: dispatch_workloads.py:clone
    features: [dispatch_trace]

  # Realistic: a training step of an MLP with Adam.
  - name: mlp
    workload: dispatch_workloads.py:train_mlp
    params: {batch: 64, width: 256}
    features: [dispatch_trace]
