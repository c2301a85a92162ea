cases:
  # Dense: only the method that holds the timed synchronize.
  - name: launchers
    workload: autotuner_workloads.py:make_launchers
    features: [sync_timer]

  # Realistic: a transformer's forward pass that loads its kernels as it goes.
  - name: warm_start
    workload: autotuner_workloads.py:warm_start
    params: {kernels: 8}
    features: [sync_timer]
