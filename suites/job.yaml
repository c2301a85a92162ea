# One rank for each process of a torchrun job: torchrun ... -m torchtare run job
cases:
  - name: fsdp2
    workload: fsdp_workloads.py:fsdp2
    params: {model: linear}
    features: [fsdp_prefetch]
    ranks: all

  - name: interleaved
    workload: pipeline_workloads.py:interleaved
    params: {model: linear}
    features: [pipeline_log]
    ranks: all
