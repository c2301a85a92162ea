# Training steps with four wrapped layers and explicit prefetching, as one of two ranks.
# Tiny linear layers are the dense case, and transformer layers the realistic one.
cases:
  - &fsdp
    name: fsdp1
    workload: fsdp_workloads.py:fsdp1
    params: {model: [linear, transformer]}
    features: [fsdp_prefetch]
    backend: fake
    ranks: 2

  - <<: *fsdp
    name: fsdp2
    workload: fsdp_workloads.py:fsdp2
